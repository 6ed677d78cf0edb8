//! skep-functions
