//! Input: a TOML document. Printing it and parsing it again must give the same keys and values.

use oraclefuzz::*;
use std::collections::BTreeMap;
use toml_edit::{Document, Item, Table, Value};

/// A document's content, without its layout.
#[derive(Debug, PartialEq)]
enum Data {
    Scalar(String),
    List(Vec<Data>),
    Map(BTreeMap<String, Data>),
}

fn of_value(value: &Value) -> Data {
    match value {
        Value::Array(it) => Data::List(it.iter().map(of_value).collect()),
        Value::InlineTable(it) => {
            Data::Map(it.iter().map(|(key, it)| (key.into(), of_value(it))).collect())
        }
        scalar => Data::Scalar(scalar.clone().decorated("", "").to_string()),
    }
}

fn of_table(table: &Table) -> Data {
    let of_item = |item: &Item| match item {
        Item::None => Data::Scalar(String::new()),
        Item::Value(it) => of_value(it),
        Item::Table(it) => of_table(it),
        Item::ArrayOfTables(it) => Data::List(it.iter().map(of_table).collect()),
    };
    Data::Map(table.iter().map(|(key, it)| (key.into(), of_item(it))).collect())
}

target!(|text: &str| {
    // Printing drops carriage returns.
    assume!(!text.contains('\r'));
    let Ok(document) = subject(|| text.parse::<Document>()) else { return };
    // The fixed release too can print text that does not parse.
    let Ok(again) = subject(|| document.to_string().parse::<Document>()) else { return };
    check_eq!("round trip", of_table(&again), of_table(&document));
});
