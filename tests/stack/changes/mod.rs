//! The changes topic and the update guard.

mod commands;
mod guard;
mod judge;
mod kinds;
mod privacy;
mod recovery;
mod schemas;
mod sizes;
