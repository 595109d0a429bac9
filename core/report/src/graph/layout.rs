//! Lays out nodes in rows, from the attacker down, and reserves a lane for each edge that crosses a row.

use std::collections::{HashMap, VecDeque};

use itertools::Itertools;

use super::DiagramEdge;

/// Nodes fill a row up to this width, which leaves space for lanes. Further nodes move to the next row.
const MAX_ROW_WIDTH: f64 = 960.0;
const CARD_GAP: f64 = 16.0;
const ROW_GAP: f64 = 46.0;
const MARGIN: f64 = 8.0;

#[derive(Debug, Clone, Copy, Default)]
pub struct Frame {
    pub centre: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

pub struct Layout {
    pub width: f64,
    pub height: f64,
    /// The cards' frames, and after them the lanes.
    pub frames: Vec<Frame>,
    /// For each arrow, the frames that it joins and passes, from the top down.
    pub routes: Vec<Vec<usize>>,
}

pub fn compute_layout(sizes: &[(f64, f64)], arrows: &[DiagramEdge]) -> Layout {
    let mut frames = sizes.iter().map(|&(width, height)| Frame { width, height, ..Frame::default() }).collect_vec();
    let (mut rows, row_of) = assign_rows(&frames, arrows);

    // Arrows that leave one card share their lanes.
    let mut lanes = HashMap::new();
    let route = |arrow: &DiagramEdge| {
        let (upper, lower) =
            if row_of[arrow.from] < row_of[arrow.to] { (arrow.from, arrow.to) } else { (arrow.to, arrow.from) };
        let passed = (row_of[upper] + 1..row_of[lower]).map(|row| {
            *lanes.entry((upper, row)).or_insert_with(|| {
                rows[row].push(frames.len());
                frames.push(Frame::default());
                frames.len() - 1
            })
        });
        itertools::chain!([upper], passed, [lower]).collect_vec()
    };
    let routes = arrows.iter().map(route).collect_vec();

    let hops = routes.iter().flat_map(|route| route.iter().copied().tuple_windows::<(_, _)>()).unique().collect_vec();
    let above = hops.iter().map(|&(upper, lower)| (lower, upper)).into_group_map();
    let below = hops.iter().copied().into_group_map();
    let width = rows.iter().map(|row| measure_width(row, &frames)).fold(0.0, f64::max);
    frames.iter_mut().for_each(|frame| frame.centre = width / 2.0);
    for _ in 0..3 {
        rows.iter_mut().rev().for_each(|row| align_row(row, &below, &mut frames, width));
        rows.iter_mut().for_each(|row| align_row(row, &above, &mut frames, width));
    }

    let mut top = MARGIN;
    for row in &rows {
        let height = row.iter().map(|&index| frames[index].height).fold(0.0, f64::max);
        for &index in row {
            frames[index] = Frame { centre: frames[index].centre + MARGIN, top, height, ..frames[index] };
        }
        top += height + ROW_GAP;
    }
    Layout { width: width + 2.0 * MARGIN, height: top - ROW_GAP + MARGIN, frames, routes }
}

fn measure_width(row: &[usize], frames: &[Frame]) -> f64 {
    row.iter().map(|&index| frames[index].width + CARD_GAP).sum()
}

/// Assigns each node to the first row with enough space below all of its assigned neighbours.
fn assign_rows(frames: &[Frame], arrows: &[DiagramEdge]) -> (Vec<Vec<usize>>, Vec<usize>) {
    let (mut rows, mut row_of): (Vec<Vec<usize>>, _) = (Vec::new(), vec![None; frames.len()]);
    for card in sort_topologically(frames.len(), arrows) {
        let neighbours = arrows
            .iter()
            .filter(|arrow| arrow.from == card || arrow.to == card)
            .map(|arrow| arrow.from + arrow.to - card);
        let lowest = neighbours.filter_map(|neighbour| row_of[neighbour]).max().map_or(0, |row: usize| row + 1);
        let row = (lowest..rows.len())
            .find(|&row| measure_width(&rows[row], frames) + frames[card].width <= MAX_ROW_WIDTH)
            .unwrap_or(rows.len());
        rows.resize(rows.len().max(row + 1), Vec::new());
        rows[row].push(card);
        row_of[card] = Some(row);
    }
    (rows, row_of.into_iter().flatten().collect())
}

/// Topological order. A cycle, such as a callback to the attacker, is broken at the node that was reached first.
fn sort_topologically(cards: usize, arrows: &[DiagramEdge]) -> Vec<usize> {
    let mut left: VecDeque<usize> = (0..cards).collect();
    let mut order = Vec::new();
    while !left.is_empty() {
        let causes = |card: usize| arrows.iter().filter(move |arrow| arrow.to == card).map(|arrow| arrow.from);
        let free = left.iter().position(|&card| causes(card).all(|cause| order.contains(&cause)));
        let reached = || left.iter().position(|&card| causes(card).any(|cause| order.contains(&cause)));
        let next = free.or_else(reached).unwrap_or(0);
        order.extend(left.remove(next));
    }
    order
}

/// Moves a row's frames as near to the middle of their neighbours as they can get without overlapping.
fn align_row(row: &mut [usize], neighbours: &HashMap<usize, Vec<usize>>, frames: &mut [Frame], width: f64) {
    for &index in row.iter() {
        if let Some(neighbours) = neighbours.get(&index) {
            frames[index].centre =
                neighbours.iter().map(|&other| frames[other].centre).sum::<f64>() / neighbours.len() as f64;
        }
    }
    row.sort_by(|&a, &b| frames[a].centre.total_cmp(&frames[b].centre));
    // Runs of frames that touch, each with where it starts in the row and its left edge.
    let mut runs: Vec<(usize, f64)> = Vec::new();
    for end in 1..=row.len() {
        let mut start = end - 1;
        loop {
            let run = &row[start..end];
            let target_centre = run.iter().map(|&index| frames[index].centre).sum::<f64>() / run.len() as f64;
            let left =
                (target_centre - measure_width(run, frames) / 2.0).min(width - measure_width(run, frames)).max(0.0);
            match runs.pop_if(|(earlier, edge)| *edge + measure_width(&row[*earlier..start], frames) > left) {
                Some((earlier, _)) => start = earlier,
                None => break runs.push((start, left)),
            }
        }
    }
    let mut edge = 0.0;
    for (position, &index) in row.iter().enumerate() {
        edge = runs.iter().find(|(start, _)| *start == position).map_or(edge, |(_, left)| *left);
        frames[index].centre = edge + (frames[index].width + CARD_GAP) / 2.0;
        edge += frames[index].width + CARD_GAP;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn nodes_never_overlap_and_no_edge_skips_a_row(
            widths in prop::collection::vec(90.0..260.0, 1..30),
            pairs in prop::collection::vec((0..30_usize, 0..30_usize), 0..60),
        ) {
            let ends = pairs.iter().map(|(from, to)| (from % widths.len(), to % widths.len())).filter(|(from, to)| from != to);
            let arrows = ends.map(|(from, to)| DiagramEdge { from, to, label: String::new() }).collect_vec();
            let positions = compute_layout(&widths.iter().map(|&width| (width, 50.0)).collect_vec(), &arrows);
            for (index, a) in positions.frames.iter().enumerate() {
                prop_assert!(a.centre - a.width / 2.0 >= 0.0 && a.centre + a.width / 2.0 <= positions.width);
                for b in &positions.frames[..index] {
                    prop_assert!(a.top != b.top || (a.centre - b.centre).abs() > (a.width + b.width) / 2.0);
                }
            }
            for &[from, to] in positions.routes.iter().flat_map(|route| route.array_windows()) {
                prop_assert_eq!(positions.frames[to].top - positions.frames[from].top, 50.0 + ROW_GAP);
            }
        }
    }
}
