//! skep-hiveql
