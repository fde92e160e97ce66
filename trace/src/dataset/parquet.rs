//! Reads and writes a dataset's tables as Parquet. It uses the `parquet` crate's column API, so
//! that Arrow need not be compiled.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::basic::{Compression, ConvertedType, Repetition, Type as PhysicalType, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::reader::SerializedFileReader;
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Field;
use parquet::record::reader::RowIter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::Type;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::added_columns::{AddedColumns, ColumnType};
use super::{Additions, Row};
use crate::{Comparison, Location};

/// A row group is written out once its buffered values take about this many bytes.
const GROUP_BYTES: usize = 48 << 20;

/// Returns the schema of a list column in Parquet's notation. `element` is a physical type, which
/// an annotation may follow.
fn list(name: &str, element: &str) -> String {
    let (kind, meaning) = element.split_once(' ').unwrap_or((element, ""));
    format!(
        "required group {name} (LIST) {{ repeated group list {{ required {kind} element {meaning}; }} }}"
    )
}

/// One value of any column.
enum Cell {
    Flag(bool),
    Small(i32),
    Large(i64),
    Float(f64),
    Bytes(ByteArray),
}

fn text(text: &str) -> Cell {
    Cell::Bytes(text.into())
}

/// Returns a cell with the name that an enum's variant has in JSON.
fn name(variant: impl Serialize) -> Cell {
    text(json!(variant).as_str().unwrap_or_default())
}

/// The buffered values of one leaf column, with their definition and repetition levels. Only the
/// list of values that matches the column's type is used.
#[derive(Debug, Default)]
struct Column {
    flags: Vec<bool>,
    small: Vec<i32>,
    large: Vec<i64>,
    floats: Vec<f64>,
    bytes: Vec<ByteArray>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    size: usize,
}

impl Column {
    /// Adds one row's values. `depth` is the definition level of a value, which is the number of
    /// optional or repeated fields around it. `empty` is the definition level to record if the row
    /// has no values.
    fn add(&mut self, cells: impl IntoIterator<Item = Cell>, [empty, depth]: [i16; 2]) {
        let before = self.definitions.len();
        for cell in cells {
            self.repetitions.push((self.definitions.len() > before).into());
            self.definitions.push(depth);
            self.size += 12;
            match cell {
                Cell::Flag(value) => self.flags.push(value),
                Cell::Small(value) => self.small.push(value),
                Cell::Large(value) => self.large.push(value),
                Cell::Float(value) => self.floats.push(value),
                Cell::Bytes(value) => {
                    self.size += size_of::<ByteArray>() + 32 + value.len();
                    self.bytes.push(value);
                }
            }
        }
        if self.definitions.len() == before {
            self.repetitions.push(0);
            self.definitions.push(empty);
        }
    }
}

/// A Parquet file that is being written.
#[derive(Debug)]
pub(super) struct Table {
    file: SerializedFileWriter<File>,
    columns: Vec<Column>,
    added: AddedColumns,
}

/// Returns a schema with `fields`, which are in Parquet's own notation, followed by the `added`
/// columns.
fn schema(fields: &str, added: &AddedColumns) -> Result<Type, ParquetError> {
    let mut fields =
        parse_message_type(&format!("message row {{ {fields} }}"))?.get_fields().to_vec();
    for (name, kind) in added.iter() {
        let (physical, meaning) = match kind {
            ColumnType::Flag => (PhysicalType::BOOLEAN, ConvertedType::NONE),
            ColumnType::Integer => (PhysicalType::INT64, ConvertedType::NONE),
            ColumnType::Float => (PhysicalType::DOUBLE, ConvertedType::NONE),
            ColumnType::Text => (PhysicalType::BYTE_ARRAY, ConvertedType::UTF8),
        };
        let field = Type::primitive_type_builder(name, physical).with_converted_type(meaning);
        fields.push(Arc::new(field.with_repetition(Repetition::OPTIONAL).build()?));
    }
    Type::group_type_builder("row").with_fields(fields).build()
}

fn added_cell(kind: ColumnType, value: &Value) -> Option<Cell> {
    match (kind, value) {
        (_, Value::Null) => None,
        (ColumnType::Flag, _) => value.as_bool().map(Cell::Flag),
        (ColumnType::Integer, _) => value.as_i64().map(Cell::Large),
        (ColumnType::Float, _) => value.as_f64().map(Cell::Float),
        (ColumnType::Text, Value::String(it)) => Some(text(it)),
        (ColumnType::Text, other) => Some(text(&other.to_string())),
    }
}

/// Converts a Parquet error. An I/O error inside it keeps its kind, so that a caller can recognise
/// a full disk.
fn io_error(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
        other => io::Error::other(other),
    }
}

impl Table {
    fn create(path: &Path, fields: &str, added: AddedColumns) -> io::Result<Self> {
        let schema = schema(fields, &added).map_err(io_error)?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk);
        let file = SerializedFileWriter::new(
            File::create(path)?,
            Arc::new(schema),
            Arc::new(properties.build()),
        );
        let file = file.map_err(io_error)?;
        let columns = (0..file.schema_descr().num_columns()).map(|_| Column::default()).collect();
        Ok(Self { file, columns, added })
    }

    pub fn of_traces(path: &Path, added: &AddedColumns) -> io::Result<Self> {
        let [failed, edges, calls, site, bits, constant, left, right] = [
            ("failed", "binary (STRING)"),
            ("edges", "int32"),
            ("calls", "int32"),
            ("site", "int32 (UINT_32)"),
            ("bits", "int32"),
            ("constant", "boolean"),
            ("left", "int64 (UINT_64)"),
            ("right", "int64 (UINT_64)"),
        ]
        .map(|(name, element)| list(name, element));
        let fields = format!(
            "required binary id (STRING); required binary label (STRING); required binary label_source (STRING);
             required binary origin (STRING); required boolean cut_short; required double weight;
             required binary input; required boolean truncated;
             optional binary decoded (STRING); optional binary outputs (STRING); {failed} {edges} {calls}
             optional group operands {{ {site} {bits} {constant} {left} {right} }}"
        );
        Self::create(path, &fields, added.clone())
    }

    pub fn add_trace(&mut self, row: &Row, additions: &Additions) -> io::Result<()> {
        let (run, columns) = (&row.run, &mut self.columns);
        let plain = [
            text(&row.id),
            name(row.label),
            text(row.source_name(additions)),
            name(row.origin),
            Cell::Flag(row.cut_short),
            Cell::Float(row.weight),
            Cell::Bytes(run.input.clone().into()),
            Cell::Flag(run.trace.truncated),
        ];
        columns.iter_mut().zip(plain).for_each(|(column, cell)| column.add([cell], [0, 0]));
        let outputs =
            run.outputs.as_ref().map(|all| Value::from_iter(all.iter().cloned()).to_string());
        columns[8].add(run.decoded.as_deref().map(text), [0, 1]);
        columns[9].add(outputs.as_deref().map(text), [0, 1]);
        columns[10].add(row.failed.iter().map(|it| text(it)), [0, 1]);
        columns[11].add(run.trace.edges.iter().map(|it| Cell::Small(it.0 as i32)), [0, 1]);
        columns[12].add(run.trace.calls.iter().map(|&it| Cell::Small(it as i32)), [0, 1]);
        let parts: [fn(&Comparison) -> Cell; 5] = [
            |it| Cell::Small(it.site.0 as i32),
            |it| Cell::Small(it.bits.into()),
            |it| Cell::Flag(it.left_is_constant),
            |it| Cell::Large(it.left as i64),
            |it| Cell::Large(it.right as i64),
        ];
        for (column, part) in columns[13..].iter_mut().zip(parts) {
            column.add(run.operands.iter().flatten().map(part), [run.operands.is_some().into(), 2]);
        }
        for (column, (name, kind)) in columns[18..].iter_mut().zip(self.added.iter()) {
            column.add(additions.fields.get(name).and_then(|it| added_cell(kind, it)), [0, 1]);
        }
        if columns.iter().map(|it| it.size).sum::<usize>() > GROUP_BYTES {
            self.write_group().map_err(io_error)?;
        }
        Ok(())
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        if self.columns[0].definitions.is_empty() {
            return Ok(());
        }
        let mut group = self.file.next_row_group()?;
        for column in self.columns.iter_mut().map(std::mem::take) {
            let Some(mut writer) = group.next_column()? else { break };
            // The writer of a column that needs no levels ignores them.
            let (definitions, repetitions) =
                (Some(&column.definitions[..]), Some(&column.repetitions[..]));
            match writer.untyped() {
                ColumnWriter::BoolColumnWriter(it) => {
                    it.write_batch(&column.flags, definitions, repetitions)
                }
                ColumnWriter::Int32ColumnWriter(it) => {
                    it.write_batch(&column.small, definitions, repetitions)
                }
                ColumnWriter::Int64ColumnWriter(it) => {
                    it.write_batch(&column.large, definitions, repetitions)
                }
                ColumnWriter::DoubleColumnWriter(it) => {
                    it.write_batch(&column.floats, definitions, repetitions)
                }
                ColumnWriter::ByteArrayColumnWriter(it) => {
                    it.write_batch(&column.bytes, definitions, repetitions)
                }
                _ => Err(ParquetError::NYI("a type that no table has".to_owned())),
            }?;
            writer.close()?;
        }
        group.close().map(drop)
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.write_group().and_then(|()| self.file.finish()).map(drop).map_err(io_error)
    }
}

pub(super) fn write_places(
    path: &Path,
    id: &str,
    places: &BTreeMap<u32, (&Location, String)>,
) -> io::Result<()> {
    let fields = "required binary file (STRING); required int32 line; required binary function (STRING); \
         required binary line_hash (STRING);";
    let mut table =
        Table::create(path, &format!("required int32 {id}; {fields}"), AddedColumns::default())?;
    for (&id, (Location { file, line, function }, hash)) in places {
        let cells = [
            Cell::Small(id as i32),
            text(file),
            Cell::Small(*line as i32),
            text(function),
            text(hash),
        ];
        table.columns.iter_mut().zip(cells).for_each(|(column, cell)| column.add([cell], [0, 0]));
    }
    table.finish()
}

/// Reads the rows of a Parquet file, and gives each one the JSON value that it would have in JSON
/// Lines.
pub(super) struct Records {
    rows: RowIter<'static>,
    /// The fields that all rows of the file share. They come from the names of the file's folders.
    partition: Map<String, Value>,
}

/// Runs `read`, and turns its error or its panic into a message. The `parquet` crate panics on some
/// damaged files, and on types that its `Field` cannot represent.
fn catch_read_errors<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, String> {
    let read = catch_unwind(AssertUnwindSafe(read)).map_err(|_| "it is damaged".to_owned())?;
    read.map_err(|cause| match cause.to_string() {
        cause if cause.contains("Disabled feature") => {
            "its compression is not supported; write it with snappy or zstd".to_owned()
        }
        cause => cause,
    })
}

impl Records {
    pub fn open(file: File, partition: Map<String, Value>) -> Result<Self, String> {
        catch_read_errors(|| {
            Ok(Self { rows: SerializedFileReader::new(file)?.into_iter(), partition })
        })
    }

    pub fn read(&mut self) -> Result<Option<Value>, String> {
        let Some(row) = catch_read_errors(|| self.rows.next().transpose())? else {
            return Ok(None);
        };
        let mut row = object(&row);
        for (name, value) in &self.partition {
            row.entry(name).or_insert_with(|| value.clone());
        }
        if let Some(Value::String(text)) = row.get("outputs") {
            row["outputs"] = serde_json::from_str(text)
                .map_err(|cause| format!("`outputs` is not JSON: {cause}"))?;
        }
        Ok(Some(row.into()))
    }
}

impl std::fmt::Debug for Records {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Records").finish_non_exhaustive()
    }
}

fn object(row: &parquet::record::Row) -> Map<String, Value> {
    row.get_column_iter().map(|(name, field)| (name.clone(), value(field))).collect()
}

fn value(field: &Field) -> Value {
    match field {
        Field::Bool(it) => json!(it),
        Field::Int(it) => json!(it),
        Field::Long(it) => json!(it),
        Field::UInt(it) => json!(it),
        Field::ULong(it) => json!(it),
        Field::Float(it) => json!(it),
        Field::Double(it) => json!(it),
        Field::Str(it) => json!(it),
        Field::Bytes(it) => json!(BASE64_STANDARD.encode(it)),
        Field::Group(row) => object(row).into(),
        Field::ListInternal(list) => list.elements().iter().map(value).collect(),
        Field::Null => Value::Null,
        Field::Byte(it) => json!(it),
        Field::Short(it) => json!(it),
        Field::UByte(it) => json!(it),
        Field::UShort(it) => json!(it),
        Field::Float16(it) => json!(it.to_f64()),
        Field::Decimal(_) => field.to_string().parse().unwrap_or_else(|_| json!(field.to_string())),
        // These are the dates, times and maps of columns that a user has added.
        other => json!(other.to_string()),
    }
}
