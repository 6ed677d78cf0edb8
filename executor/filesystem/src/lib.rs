//! The local disk, HDFS and S3, as far as they differ. Every call blocks; the network is served by threads of its own.
//!
//! A path never identifies a file, so a reader is given a [`Source`]. On the local disk that is a link which lasts as
//! long as the query. HDFS and S3 have no links: there it is a place and a [`Stamp`], each read checks that it got that
//! very file, and if a commit has moved the file, a [`Finder`] says where to.
//!
//! ```text
//! Source --open--> OpenFile --read, stream, prefetched--> bytes
//! Config + "s3a://bucket" --connect--> Remote: status, list, upload, copy, rename, remove
//! ```
//!
//! A source holds no credentials, so a plan can carry it anywhere.

mod config;
mod hdfs;
mod open;
mod remote;
mod s3;
mod source;
mod status;
mod waiting;

pub use config::Config;
pub use open::{FileStream, OpenFile};
pub use remote::{Entries, Remote};
pub use source::{Finder, RemoteFile, Source, register};
pub use status::{Kind, Ownership, Stamp, Status};
pub use waiting::side_by_side;
