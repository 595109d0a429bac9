//! The investigation on real logs and constructed surveys, which need no root.

mod fixture;
mod gaps;
mod lines;
mod sampling;
mod zones;
