//! The columns that a query's result must have, and the conversion of its rows to batches of those columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};

use super::rest_value::RestValue;
use super::{rest_arrays, storage_arrays};
use crate::model::{Column, ColumnType, Error, Result, ValueHasher};

/// What one read of a result expects and gives. Its batches get the same Arrow types from REST as from Storage Read, so a
/// row's fingerprint does not depend on how it was read.
#[derive(Clone)]
pub(super) struct ResultSchema {
    /// Every column of the result.
    columns: Vec<Column>,
    /// Where each column of a batch stands in `columns`.
    positions: Vec<usize>,
    /// If Storage Read is asked for only some columns, the name that the result has for each of `columns`.
    result_names: Option<Vec<String>>,
    schema: SchemaRef,
    hasher: Option<ValueHasher>,
}

impl ResultSchema {
    pub(super) fn new(columns: Vec<Column>) -> Self {
        let positions = (0..columns.len()).collect();
        Self::projected(columns, positions)
    }

    /// For batches that have only the columns at these positions, in this order.
    pub(super) fn projected(columns: Vec<Column>, positions: Vec<usize>) -> Self {
        let fields: Vec<_> = positions.iter().map(|&position| columns[position].arrow()).collect();
        Self { columns, positions, result_names: None, schema: Arc::new(Schema::new(fields)), hasher: None }
    }

    /// Hashes the values of `hash_columns` in each batch, so that no clear value leaves this module.
    pub(super) fn with_hasher(self, hasher: Option<ValueHasher>) -> Self {
        Self { hasher, ..self }
    }

    /// Checks the result's real columns, and decides whether Storage Read is asked for only some of them.
    pub(super) fn bind(&mut self, result: &[Column]) -> Result<()> {
        self.check(result)?;
        let leaves_some_out = (0..result.len()).any(|position| !self.positions.contains(&position));
        // Storage Read takes a dot for a path into a struct, and documents no way to quote a name.
        let has_plain_names = self.positions.iter().all(|&position| is_plain_identifier(&result[position].name));
        if leaves_some_out && has_plain_names {
            self.result_names = Some(result.iter().map(|column| column.name.clone()).collect());
        }
        Ok(())
    }

    /// The `selected_fields` of a read session, each of them once. Empty for a read of every column.
    pub(super) fn selected_fields(&self) -> Vec<String> {
        let Some(names) = &self.result_names else { return Vec::new() };
        let positions = BTreeSet::from_iter(&self.positions);
        positions.into_iter().map(|&position| names[position].clone()).collect()
    }

    /// Fails if the result's columns differ from those that the view had when it was described.
    pub(super) fn check(&self, result: &[Column]) -> Result<()> {
        let changed = |detail: String| {
            Error::refused("the view's columns changed while it was being read").detail(detail).remedy("run again")
        };
        if result.len() != self.columns.len() {
            return Err(changed(format!("the result has {} columns, not {}", result.len(), self.columns.len())));
        }
        for (described, actual) in self.columns.iter().zip(result) {
            if !is_compatible(&described.ty, &actual.ty) {
                return Err(changed(format!(
                    "column {} was {} and is now {}",
                    described.name, described.ty, actual.ty
                )));
            }
        }
        Ok(())
    }

    /// A batch from Storage Read. Values are copied only where their representation differs.
    pub(super) fn batch_from_storage(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.build_batch(|index, ty| {
            // Selected fields come in the table's order, and an emulator may send every column all the same.
            let array = match &self.result_names {
                Some(names) => batch.column_by_name(&names[index])?,
                None => batch.columns().get(index)?,
            };
            storage_arrays::convert(array, ty)
        })
    }

    /// A batch from the rows of a REST page.
    pub(super) fn batch_from_rest(&self, rows: &[RestValue]) -> Result<RecordBatch> {
        self.build_batch(|index, ty| {
            let values: Option<Vec<_>> = rows.iter().map(|row| row.field(index)).collect();
            rest_arrays::build(&values?, ty)
        })
    }

    /// Calls `build_array` for each column of the batch, with its position in the result and its type.
    fn build_batch(&self, build_array: impl Fn(usize, &ColumnType) -> Option<ArrayRef>) -> Result<RecordBatch> {
        let mut arrays = Vec::with_capacity(self.positions.len());
        for &index in &self.positions {
            let Column { name, ty } = &self.columns[index];
            let Some(array) = build_array(index, ty) else {
                return Err(Error::refused(format!(
                    "BigQuery sent a value for column {name} that is not exactly a {ty}"
                ))
                .remedy("run again; if it stays so, cast the column with `computed` or name it in `exclude_columns`"));
            };
            match &self.hasher {
                Some(hasher) => arrays.push(hasher.hash_column(name, array)?),
                None => arrays.push(array),
            }
        }
        RecordBatch::try_new(self.schema.clone(), arrays)
            .map_err(|error| Error::unavailable("BigQuery sent a malformed batch").detail(error))
    }
}

fn is_plain_identifier(name: &str) -> bool {
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    starts_well && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether two types are the same, apart from the precision and scale of decimals. A query's result need not keep
/// those, so each value is checked when it is converted instead.
fn is_compatible(described: &ColumnType, actual: &ColumnType) -> bool {
    match (described, actual) {
        (ColumnType::Decimal { .. }, ColumnType::Decimal { .. }) => true,
        (ColumnType::Array(described), ColumnType::Array(actual)) => is_compatible(described, actual),
        (ColumnType::Struct(described), ColumnType::Struct(actual)) => {
            let same = |(a, b): (&Column, &Column)| a.is_named(&b.name) && is_compatible(&a.ty, &b.ty);
            described.len() == actual.len() && described.iter().zip(actual).all(same)
        }
        _ => described == actual,
    }
}
