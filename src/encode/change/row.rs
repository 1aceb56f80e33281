//! Today's row: its columns and fields, each with the settings that apply to it.

use serde_json::Value;

use crate::encode::names::element_type;
use crate::model::{Column, ColumnType, FieldPath, ResolvedView, Timestamps, ValueFormat, ValueHasher};

pub(super) struct Row {
    pub columns: Vec<Field>,
    pub format: ValueFormat,
    pub timestamps: Timestamps,
    pub hasher: Option<ValueHasher>,
}

/// A column, or a field of a struct or a range.
pub(super) struct Field {
    pub name: String,
    /// The name as a quoted JSON string.
    pub json_name: String,
    pub path: FieldPath,
    pub ty: ColumnType,
    /// The fields of this struct or range, or of those in this array.
    pub fields: Vec<Field>,
    pub is_tracked: bool,
    pub is_hashed: bool,
    pub is_unordered: bool,
    /// Whether two values are equal only if their bytes are.
    pub compares_as_bytes: bool,
}

impl Row {
    pub(super) fn new(resolved: &ResolvedView, format: ValueFormat) -> Self {
        let mut ignored = resolved.ignored_fields.clone();
        for &index in &resolved.ignored {
            ignored.push(FieldPath::of_column(&resolved.columns[index].name));
        }
        let hashed = resolved.hasher.as_ref().map_or(&[][..], |hasher| &hasher.paths);
        let mut columns = Vec::new();
        for (index, column) in resolved.columns.iter().enumerate() {
            let settings = Settings { ignored: &ignored, hashed, is_unordered: resolved.unordered.contains(&index) };
            columns.push(settings.field(column, &FieldPath::default()));
        }
        Self { columns, format, timestamps: resolved.view.timestamps, hasher: resolved.hasher.clone() }
    }
}

/// The settings that apply within one column.
struct Settings<'a> {
    ignored: &'a [FieldPath],
    hashed: &'a [FieldPath],
    is_unordered: bool,
}

impl Settings<'_> {
    fn field(&self, column: &Column, parent: &FieldPath) -> Field {
        let path = parent.child(&column.name);
        let element = element_type(&column.ty);
        let children = match element {
            ColumnType::Struct(fields) => fields.clone(),
            ColumnType::Range(bound) => ColumnType::range_fields(bound).to_vec(),
            _ => Vec::new(),
        };
        let fields: Vec<_> = children.iter().map(|child| self.field(child, &path)).collect();
        let has_simple_fields = fields.iter().all(|field| field.is_tracked && field.compares_as_bytes);
        Field {
            name: column.name.clone(),
            json_name: Value::from(column.name.as_str()).to_string(),
            ty: column.ty.clone(),
            is_tracked: !path.is_within(self.ignored),
            is_hashed: path.is_within(self.hashed),
            is_unordered: self.is_unordered,
            compares_as_bytes: has_simple_fields && !self.is_unordered && *element != ColumnType::Json,
            path,
            fields,
        }
    }
}
