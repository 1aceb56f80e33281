//! The value of a change record: an envelope with the row before and after the change.
//!
//! `before` starts from the bytes that were last published, which may follow an earlier schema and earlier privacy
//! settings. They are split into columns. A column is copied if today's settings would give the same bytes, which is the
//! usual case. Any other column is read, projected on today's column, and written again.

mod avro_reader;
mod before;
mod comparison;
mod envelope;
mod origin;
mod projection;
mod row;
mod writer;

pub(crate) use before::PublishedValue;
pub(crate) use envelope::ChangeEncoder;
