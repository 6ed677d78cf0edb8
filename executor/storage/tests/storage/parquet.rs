use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use skep_schemas::Settings;
use skep_schemas::statistics::Bound;
use skep_storage::{ColumnRange, Layout, PARQUET, Split, estimate_distinct};

use crate::{delimited, file, layout, parsed, printed, read, read_splits, saved, write};

const COLUMNS: &str = "a boolean; b tinyint; c bigint; d double; e decimal(38,2); f decimal(4,1); g string; h binary; \
                       i date; j timestamp; k array<string>; l map<int,struct<x:float,y:array<int>>>; m char(3)";

fn compressed(columns: &str, codec: &str) -> Layout {
    layout(&PARQUET, columns, &[("parquet.compression", codec)]).compressed_as(&Settings::default()).unwrap()
}

/// Lines for `COLUMNS`, with about `distinct` values in each.
fn lines(random: &mut StdRng, rows: usize, distinct: i64) -> String {
    let mut line = || {
        let n = random.random_range(0..distinct) - distinct / 2;
        let items = (0..n.rem_euclid(9)).map(|item| if item == 2 { "\\N".to_owned() } else { (n + item).to_string() });
        let fields = [
            (n % 2 == 0).to_string(),
            (n % 128).to_string(),
            (n << 33).to_string(),
            format!("{n}.5"),
            format!("{n}000000000000000000000.25"),
            format!("{}.5", n % 1000),
            format!("{n}{}", "é".repeat(n.rem_euclid(40) as usize)),
            format!("!{n}"),
            format!("{:04}-03-01", 1 + n.rem_euclid(9999)),
            format!("{:04}-12-31 23:59:59.123456789", 9999 - n.rem_euclid(9999)),
            items.collect::<Vec<_>>().join("|"),
            ["", "1:\\N|2:0.5", "3:1.5\u{4}7\u{5}\\N|4:\\N\u{4}"][n.rem_euclid(3) as usize].to_owned(),
            (n % 10).to_string(),
        ];
        fields.map(|field| if random.random_ratio(1, 7) { "\\N".to_owned() } else { field }).join(",") + "\n"
    };
    (0..rows).map(|_| line()).collect()
}

#[test]
fn every_type_comes_back_with_the_statistics_that_reading_finds() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(4));
    let path = folder.path().join("out");
    for (rows, distinct, codec) in
        [(0, 1, "SNAPPY"), (1, 9, "GZIP"), (700, 1, "NONE"), (3000, 300, "ZSTD"), (20_000, 1 << 20, "SNAPPY")]
    {
        let layout = compressed(COLUMNS, codec);
        let batches = parsed(&delimited(COLUMNS, &[]), lines(&mut random, rows, distinct).as_bytes());
        let halves = batches.iter().flat_map(|batch| {
            let half = batch.num_rows() / 3;
            [batch.slice(0, half), batch.slice(half, batch.num_rows() - half)]
        });
        let statistics = write(&layout, &path, &halves.collect::<Vec<_>>());
        assert!(printed(&layout, &read(&layout, &file(&path)).unwrap()) == printed(&layout, &batches), "{rows} rows");
        assert_eq!(Some(statistics), layout.check(&file(&path), &path).unwrap().statistics);
    }
}

#[test]
fn integers_come_back_whatever_they_share_with_their_neighbours() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(6));
    let (layout, path) = (compressed("a bigint", "SNAPPY"), folder.path().join("out"));
    for most_bits in [8, 24, 40, 63] {
        let mut value = 0_i64;
        let mut next = |row: usize| {
            let repeats = row > 9000 && row % 100 < 30;
            value = value.wrapping_add(if repeats {
                0
            } else {
                random.random::<i64>() >> random.random_range(63 - most_bits..63)
            });
            value
        };
        let values: ArrayRef =
            Arc::new((0..30_000).map(|row| (row % 77 > 0).then(|| next(row))).collect::<Int64Array>());
        write(&layout, &path, &[RecordBatch::try_from_iter([("a", values.clone())]).unwrap()]);
        let batches = read(&layout, &file(&path)).unwrap();
        assert!(concat_batches(&batches[0].schema(), &batches).unwrap().column(0) == &values, "{most_bits} bits");
    }
}

#[test]
fn long_lists_outgrow_the_dictionary_within_a_batch() {
    let (folder, layout) = (tempfile::tempdir().unwrap(), compressed("a array<int>", "SNAPPY"));
    let line = |count: usize, distinct: usize| {
        (0..count).map(|item| (item % distinct).to_string()).collect::<Vec<_>>().join("|")
    };
    let batches = [line(30_000, 5), line(70_000, 70_000)]
        .map(|line| parsed(&delimited("a array<int>", &[]), line.as_bytes()))
        .concat();
    write(&layout, &folder.path().join("out"), &batches);
    assert!(printed(&layout, &read(&layout, &file(&folder.path().join("out"))).unwrap()) == printed(&layout, &batches));
}

#[test]
fn threads_share_a_file_whose_row_groups_are_split_and_skipped() {
    let (folder, layout) = (tempfile::tempdir().unwrap(), compressed("a int", "SNAPPY"));
    let path = folder.path().join("out");
    let writer = layout.create(&path).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let mut part = writer.part();
            scope.spawn(move || {
                let lines: String = (0..1000).map(|row| format!("{}\n", 1000 * thread + row)).collect();
                part.write(&parsed(&delimited("a int", &[]), lines.as_bytes())[0]).and_then(|()| part.flush()).unwrap();
            });
        }
    });
    let (column, file) = (writer.finish().unwrap().columns.remove(0), file(&path));
    assert_eq!(column.range, Some((Bound::Integer(0), Bound::Integer(3999))));
    assert!((3200..4800).contains(&estimate_distinct(&[&column.distinct, &column.distinct]).unwrap()));

    let splits: Vec<_> =
        (0..file.size).step_by(999).map(|start| Split { file: file.clone(), start, end: start + 999 }).collect();
    let mut rows: Vec<i32> =
        printed(&layout, &read_splits(&layout, &splits).unwrap()).iter().map(|row| row.parse().unwrap()).collect();
    rows.sort_unstable();
    assert!(rows.into_iter().eq(0..4000));

    let range = ColumnRange { column: 0, low: Some(Bound::Integer(999)), high: Some(Bound::Integer(1000)) };
    let batches = layout.read(&layout.splits(&file).unwrap()[0], &[], &[range], &Arc::default()).unwrap();
    assert_eq!(batches.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 2000);
}

#[test]
fn columns_are_matched_by_name_and_widened() {
    let folder = tempfile::tempdir().unwrap();
    let (path, stored) = (
        folder.path().join("out"),
        "A int; b decimal(3,1); c struct<x:int,y:string>; d timestamp; e array<struct<k:int,v:int>>",
    );
    write(
        &compressed(stored, "SNAPPY"),
        &path,
        &parsed(&delimited(stored, &[]), b"300,1.5,1|s,1970-01-02 00:00:00,1:2|3:4|1:5\n"),
    );
    for (columns, expected) in [
        ("b decimal(9,3); z int; a bigint", "1.500;NULL;300"),
        ("a tinyint; b string; c struct<y:string,w:int>", r#"NULL;1.5;{"y":"s","w":null}"#),
        ("e map<int,bigint>", "{3:4,1:5}"),
        ("a array<int>", "cannot read the column a of out"),
    ] {
        let layout = layout(&PARQUET, columns, &[]);
        let got = read(&layout, &file(&path))
            .map_or_else(|error| error.message, |batches| printed(&layout, &batches).concat());
        assert!(got.starts_with(expected), "{got}");
    }
    // Another reader sees an INT96 too.
    let mut reader =
        ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(&path).unwrap()).unwrap().build().unwrap();
    let time = arrow::util::display::array_value_to_string(reader.next().unwrap().unwrap().column(3), 0);
    assert_eq!(time.unwrap(), "1970-01-02T00:00:00");
}

#[test]
fn a_damaged_file_is_read_or_named_in_an_error() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(5));
    let (layout, path) = (compressed(COLUMNS, "NONE"), folder.path().join("out"));
    write(&layout, &path, &parsed(&delimited(COLUMNS, &[]), lines(&mut random, 20, 9).as_bytes()));
    let whole = std::fs::read(path).unwrap();
    let cut = saved(folder.path(), "cut.parquet", &whole[..whole.len() - 1]);
    assert!(read(&layout, &cut).unwrap_err().message.starts_with("cut.parquet is not a readable Parquet file"));
    for _ in 0..500 {
        let mut bytes = whole.clone();
        bytes[random.random_range(0..whole.len())] ^= 1 << random.random_range(0..8);
        match read(&layout, &saved(folder.path(), "damaged.parquet", &bytes)) {
            Ok(batches) => assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 20),
            Err(error) => assert!(error.message.contains("damaged.parquet"), "{error}"),
        }
    }
}

#[test]
fn bytes_of_a_text_that_are_not_utf8_are_replaced() {
    let (folder, layout) = (tempfile::tempdir().unwrap(), compressed("s string", "NONE"));
    let path = folder.path().join("out");
    write(&layout, &path, &parsed(&delimited("s string", &[]), b"a\nmQm\nz\n"));
    let mut bytes = std::fs::read(path).unwrap();
    let at = bytes.windows(3).position(|text| text == b"mQm").unwrap();
    bytes[at + 1] = 0xff;
    let batches = read(&layout, &saved(folder.path(), "latin.parquet", &bytes)).unwrap();
    assert_eq!(printed(&layout, &batches), ["a", "m\u{fffd}m", "z"]);
}

#[test]
fn lzo_pages_are_read() {
    use parquet::column::page::{CompressedPage, Page, PageWriter};
    use parquet::file::metadata::ColumnChunkMetaData;
    use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};

    // Hadoop's codec gives a block's plain length, and then its pieces, each after its own length.
    let plain: Vec<u8> = (0..1000_i32).flat_map(|n| (n / 10).to_le_bytes()).collect();
    let mut framed = (plain.len() as u32).to_be_bytes().to_vec();
    for piece in plain.chunks(2500).map(|piece| lzokay::compress::compress(piece).unwrap()) {
        framed.extend((piece.len() as u32).to_be_bytes().into_iter().chain(piece));
    }
    let (encoding, levels) = (parquet::basic::Encoding::PLAIN, parquet::basic::Encoding::RLE);
    let (buf, num_values, statistics) = (framed.into(), 1000, None);
    let page = Page::DataPage {
        buf,
        num_values,
        encoding,
        def_level_encoding: levels,
        rep_level_encoding: levels,
        statistics,
    };
    let mut chunk = TrackedWrite::new(Vec::new());
    SerializedPageWriter::new(&mut chunk).write_page(CompressedPage::new(page, plain.len())).unwrap();
    let chunk = bytes::Bytes::from(chunk.into_inner().unwrap());

    let schema = parquet::schema::parser::parse_message_type("message m { required int32 N; }").unwrap();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let metadata = ColumnChunkMetaData::builder(writer.schema_descr().column(0))
        .set_compression(parquet::basic::Compression::LZO)
        .set_num_values(1000)
        .set_total_compressed_size(chunk.len() as i64);
    let close = parquet::column::writer::ColumnCloseResult {
        bytes_written: chunk.len() as u64,
        rows_written: 1000,
        metadata: metadata.build().unwrap(),
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    let mut group = writer.next_row_group().unwrap();
    group.append_column(&chunk, close).unwrap();
    group.close().unwrap();

    let (folder, table) = (tempfile::tempdir().unwrap(), layout(&PARQUET, "n int", &[]));
    let file = crate::saved(folder.path(), "lzo", &writer.into_inner().unwrap());
    assert_eq!(printed(&table, &read(&table, &file).unwrap()), Vec::from_iter((0..1000).map(|n| (n / 10).to_string())));
}
