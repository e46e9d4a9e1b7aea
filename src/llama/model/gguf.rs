//! GGUF versions 1 to 3. Version 1 has 32-bit counts and sizes, the others 64-bit ones.

use std::io::Write;

use anyhow::{Result, bail, ensure};

use super::input::{Input, MAX_TENSORS};
use super::metadata::{ARRAY, STRING, Value};
use super::output::{ALIGNMENT, Fill, Output};
use super::signature::signature;
use super::{Model, Tensor, weights};
use crate::record::Container;

const ALIGNMENT_KEY: &str = "general.alignment";
/// Builds of mid-April 2024 refuse a file without it, and take one whose name holds "code" for CodeLlama.
const NAME_KEY: &str = "general.name";
const NAME_IF_NONE: &str = "unnamed";
const MAX_KEYS: u64 = 1 << 14;

fn count_width(container: Container) -> usize {
    if container == Container::GgufV1 { 4 } else { 8 }
}

fn scalar_width(kind: u32) -> Result<usize> {
    Ok(match kind {
        0 | 1 | 7 => 1,
        2 | 3 => 2,
        4..=6 => 4,
        10..=12 => 8,
        _ => bail!("it has a value of unknown type {kind}"),
    })
}

/// Reads up to the tensors' data, which need not be there. Offsets count from the start of the data.
pub fn read_header(input: &mut Input<'_>, container: Container) -> Result<Model> {
    let width = count_width(container);
    let (tensors, keys) = (input.number(width)?, input.number(width)?);
    ensure!(tensors <= MAX_TENSORS, "it claims {tensors} tensors, and the limit is {MAX_TENSORS}");
    ensure!(keys <= MAX_KEYS, "it claims {keys} keys, and the limit is {MAX_KEYS}");
    let mut model = Model::default();
    for _ in 0..keys {
        let key = read_name(input, width)?;
        let value = match input.u32()? {
            ARRAY => {
                let (kind, count) = (input.u32()?, input.number(width)?);
                let items = (0..input.expect(count)?).map(|_| read_item(input, kind, width));
                Value::Array(kind, items.collect::<Result<_>>()?)
            }
            kind => read_item(input, kind, width)?,
        };
        model.metadata.0.push((key, value));
    }
    for _ in 0..tensors {
        let (name, rank) = (read_name(input, width)?, input.u32()?);
        ensure!(rank <= 4, "tensor {name} claims {rank} dimensions");
        let dims = (0..rank).map(|_| input.number(width)).collect::<Result<_>>()?;
        model.tensors.push(Tensor { name, dims, kind: input.u32()?, offset: input.number(8)? });
    }
    Ok(model)
}

pub fn read(input: &mut Input<'_>, container: Container) -> Result<Model> {
    let mut model = read_header(input, container)?;
    let alignment = model.metadata.get(ALIGNMENT_KEY).and_then(Value::bits).unwrap_or(ALIGNMENT);
    let Some(data) = input.position.checked_next_multiple_of(alignment) else { bail!("its alignment is {alignment}") };
    for tensor in &mut model.tensors {
        tensor.offset = tensor.offset.saturating_add(data);
        // Forks add types whose size we cannot know; their start must still be in the file.
        let end = tensor.offset.saturating_add(weights::bytes(tensor.kind, tensor.values(), container).unwrap_or(0));
        ensure!(end <= input.length, "it is cut short: tensor {} ends at byte {end} of {}", tensor.name, input.length);
    }
    Ok(model)
}

fn read_name(input: &mut Input<'_>, width: usize) -> Result<String> {
    let length = input.number(width)?;
    ensure!(length <= u64::from(u16::MAX), "it claims a name of {length} bytes");
    Ok(crate::record::one_line(&String::from_utf8_lossy(&input.bytes(length)?)))
}

fn read_item(input: &mut Input<'_>, kind: u32, width: usize) -> Result<Value> {
    if kind == STRING {
        let length = input.number(width)?;
        return Ok(Value::Text(input.bytes(length)?));
    }
    Ok(Value::Scalar(kind, input.number(scalar_width(kind)?)?))
}

pub fn write(model: &Model, out: &mut Output<'_>, container: Container, fill: &mut Fill<'_>) -> Result<()> {
    let width = count_width(container);
    let name = (NAME_KEY.to_owned(), Value::text(NAME_IF_NONE));
    let mut keys: Vec<_> = model.metadata.0.iter().filter(|(key, _)| key != ALIGNMENT_KEY).collect();
    if model.metadata.get(NAME_KEY).is_none() {
        keys.push(&name);
    }
    out.write_all(signature(container))?;
    write_number(out, model.tensors.len() as u64, width)?;
    write_number(out, keys.len() as u64, width)?;
    for (key, value) in keys {
        write_value(out, &Value::text(key), width)?;
        write_number(out, value.kind().into(), 4)?;
        write_value(out, value, width)?;
    }
    let mut offset = 0;
    for tensor in &model.tensors {
        write_value(out, &Value::text(&tensor.name), width)?;
        write_number(out, tensor.dims.len() as u64, 4)?;
        tensor.dims.iter().try_for_each(|size| write_number(out, *size, width))?;
        write_number(out, tensor.kind.into(), 4)?;
        write_number(out, offset, 8)?;
        offset += tensor.bytes(container)?.next_multiple_of(ALIGNMENT);
    }
    out.align()?;
    for tensor in &model.tensors {
        fill(tensor, out)?;
        out.align()?;
    }
    Ok(())
}

fn write_number(out: &mut Output<'_>, number: u64, width: usize) -> Result<()> {
    let bytes = number.to_le_bytes();
    ensure!(bytes[width..].iter().all(|byte| *byte == 0), "{number} does not fit in {width} bytes");
    Ok(out.write_all(&bytes[..width])?)
}

fn write_value(out: &mut Output<'_>, value: &Value, width: usize) -> Result<()> {
    match value {
        Value::Scalar(kind, bits) => {
            ensure!(width == 8 || scalar_width(*kind)? < 8, "it has a 64-bit value, which GGUF v1 cannot hold");
            write_number(out, *bits, scalar_width(*kind)?)
        }
        Value::Text(bytes) => {
            write_number(out, bytes.len() as u64, width)?;
            Ok(out.write_all(bytes)?)
        }
        Value::Array(kind, items) => {
            write_number(out, (*kind).into(), 4)?;
            write_number(out, items.len() as u64, width)?;
            items.iter().try_for_each(|item| write_value(out, item, width))
        }
    }
}
