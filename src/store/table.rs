//! A table of cells, and how it is written as CSV.

use std::io::Write;

use crate::record::secrets;

pub enum Cell {
    Text(String),
    Number(Option<f64>),
    Date(Option<jiff::Timestamp>),
}

pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn csv(&self) -> csv::Result<Vec<u8>> {
        csv_of(&self.header, self.rows.iter())
    }
}

/// It takes one row's cells at a time, so that a long history is never in memory as cells.
pub fn csv_of(header: &[String], rows: impl Iterator<Item: AsRef<[Cell]>>) -> csv::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write(header, rows, &mut bytes)?;
    // Without the mark, Excel reads the file in the system's code page.
    if !bytes.is_ascii() {
        bytes.splice(..0, "\u{feff}".bytes());
    }
    Ok(bytes)
}

fn write(header: &[String], rows: impl Iterator<Item: AsRef<[Cell]>>, out: impl Write) -> csv::Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(header)?;
    for row in rows {
        writer.write_record(row.as_ref().iter().map(|cell| match cell {
            // A spreadsheet runs a cell that starts so as a formula, quoted or not.
            Cell::Text(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
                format!("'{}", secrets::hide(text))
            }
            Cell::Text(text) => secrets::hide(text).into_owned(),
            // Excel and LibreOffice agree on no way to write a time of day, and take the other's for text.
            Cell::Date(date) => date.map(|date| date.strftime("%F").to_string()).unwrap_or_default(),
            Cell::Number(number) => number.map(|number| number.to_string()).unwrap_or_default(),
        }))?;
    }
    Ok(writer.flush()?)
}
