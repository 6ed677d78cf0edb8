//! Files that are cut short or corrupt.

use std::alloc::{GlobalAlloc, Layout as Request, System};
use std::cell::Cell;

use rand::{RngExt, SeedableRng};
use skep_schemas::{ErrorKind, Settings};
use skep_storage::{Layout, PARQUET, TEXTFILE};

use crate::{binary, delimited, file, layout, parsed, printed, read, saved, write};

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

struct Watched;

// SAFETY: every request goes to the system's allocator as it is.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, request: Request) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(request.size()));
        unsafe { System.alloc(request) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, request: Request) {
        unsafe { System.dealloc(pointer, request) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;

const ROWS: usize = 40;

/// A small file of each format and codec: its name, its layout and its bytes.
fn samples() -> Vec<(String, Layout, Vec<u8>)> {
    let (folder, columns) = (tempfile::tempdir().unwrap(), "n int; s string; t timestamp; l array<int>");
    let text: String = (0..ROWS).map(|n| format!("{n},text {},2020-01-01 00:00:{n:02},1|{n}\n", n % 3)).collect();
    let mut all: Vec<_> =
        binary::formats().into_iter().map(|(name, layout)| (name, layout, binary::rows(ROWS))).collect();
    let parquet = ["UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD"].map(|codec| (&PARQUET, "parquet.compression", codec));
    let texts = ["DefaultCodec", "GzipCodec", "BZip2Codec", "SnappyCodec", "ZStandardCodec"];
    for (classes, key, codec) in
        parquet.into_iter().chain(texts.map(|codec| (&TEXTFILE, "mapred.output.compression.codec", codec)))
    {
        let mut settings = Settings::default();
        [(key, codec), ("hive.exec.compress.output", "true")]
            .iter()
            .for_each(|(key, value)| settings.set(key, value).unwrap());
        let layout = layout(classes, columns, &[]).compressed_as(&settings).unwrap();
        let name = format!("{}-{codec}{}", classes.name, layout.extension());
        all.push((name, layout, parsed(&delimited(columns, &[]), text.as_bytes())));
    }
    let written = |(name, layout, rows): (String, Layout, Vec<_>)| {
        write(&layout, &folder.path().join(&name), &rows);
        assert_eq!(printed(&layout, &read(&layout, &file(&folder.path().join(&name))).unwrap()).len(), ROWS);
        let bytes = std::fs::read(folder.path().join(&name)).unwrap();
        (name, layout, bytes)
    };
    all.into_iter().map(written).collect()
}

/// How many rows the bytes give. None if they are refused, which must be by name and with little memory.
fn rows_in(folder: &std::path::Path, name: &str, layout: &Layout, bytes: &[u8]) -> Option<usize> {
    let file = saved(folder, name, bytes);
    LARGEST_ALLOCATION.set(0);
    let outcome = read(layout, &file);
    assert!(LARGEST_ALLOCATION.get() <= 32 << 20, "{name} took {} bytes at once", LARGEST_ALLOCATION.get());
    match outcome {
        Ok(batches) => Some(printed(layout, &batches).len()),
        Err(error) => {
            assert!(error.message.contains(name) && error.kind != ErrorKind::Internal, "{name}: {error}");
            None
        }
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (name, layout, bytes) in samples() {
        let accepted = (1..bytes.len()).filter_map(|length| rows_in(folder.path(), &name, &layout, &bytes[..length]));
        // These have no footer, so a cut just before a block, or before a record that is not compressed, leaves a
        // file that is whole.
        let whole: Vec<usize> = match name.split('-').collect::<Vec<_>>()[..] {
            ["SEQUENCEFILE", _, ""] => [0].into_iter().chain(0..ROWS).collect(),
            ["SEQUENCEFILE" | "RCFILE" | "AVRO", ..] => vec![0],
            _ => Vec::new(),
        };
        assert_eq!(accepted.collect::<Vec<_>>(), whole, "{name}");
    }
}

#[test]
fn a_corrupt_file_is_refused_or_keeps_its_rows() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), rand::rngs::StdRng::seed_from_u64(6));
    let harms: [&[u8]; 5] =
        [&[0], &[0xFF], &[0x7F, 0xFF, 0xFF, 0xFF], &[0xFF, 0xFF, 0xFF, 0xFF, 0x07], &[0x8C, 0x7F, 0xFF, 0xFF, 0xFF]];
    for (name, layout, bytes) in samples() {
        for _ in 0..std::env::var("SKEP_DAMAGE_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap()) {
            let (mut bytes, at) = (bytes.clone(), random.random_range(0..bytes.len()));
            let flipped = [bytes[at] ^ 1 << random.random_range(0..8)];
            let harm = harms.get(random.random_range(0..2 * harms.len())).copied().unwrap_or(&flipped);
            bytes[at..].iter_mut().zip(harm).for_each(|(byte, harmed)| *byte = *harmed);
            let rows = rows_in(folder.path(), &name, &layout, &bytes);
            // A codec with no checksum can give other bytes, and so, in text, other line ends.
            let is_unchecked = [".snappy", ".lz4", ".lzo_deflate"].iter().any(|end| name.ends_with(end));
            assert!(
                is_unchecked || rows.is_none_or(|rows| rows == ROWS),
                "{name} gave {rows:?} rows with {harm:?} at {at}"
            );
        }
    }
}
