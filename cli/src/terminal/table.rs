use super::{Line, start_line};

/// A wider cell shifts the rest of its row instead of widening the column.
const MAX_COLUMN_WIDTH: usize = 44;

/// Prints aligned columns, of which the last wraps. With headings that are all empty, the rows are indented instead.
pub fn print_table<const COLUMNS: usize>(headings: [&str; COLUMNS], rows: impl IntoIterator<Item = [Line; COLUMNS]>) {
    let heading =
        headings.iter().any(|text| !text.is_empty()).then(|| headings.map(|text| start_line().with_dim(text)));
    let indent = if heading.is_some() { "" } else { "  " };
    let rows: Vec<_> = heading.into_iter().chain(rows).collect();
    let get_max_width =
        |column: usize| rows.iter().map(|row| row[column].measure_width()).filter(|w| *w <= MAX_COLUMN_WIDTH).max();
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| get_max_width(column).unwrap_or(0));
    for row in rows {
        let mut row_line = start_line().with_text(indent);
        for (column, cell) in row.into_iter().enumerate() {
            let padding = " ".repeat(widths[column].saturating_sub(cell.measure_width()) + 2);
            row_line = if column + 1 < COLUMNS {
                row_line.with_line(cell).with_text(padding)
            } else {
                row_line.with_hanging_indent().with_line(cell)
            };
        }
        row_line.print();
    }
}
