//! A dot for each layer at each token count, and a line through their means.

use super::{
    FAINT, GRID, Groups, INK, MARGIN, ROW, Scale, TOP, WIDTH, colour_of, line, page, text,
};
use crate::statistics::geometric_mean;
use itertools::Itertools;
use svg::{
    Document, Node,
    node::element::{Circle, Polyline},
};

const PLOT_HEIGHT: f64 = 280.0;
/// With its heading and the labels under it.
const PANEL_HEIGHT: f64 = PLOT_HEIGHT + 4.0 * ROW;
const LEFT: f64 = 60.0;
const TOKENS: Scale = Scale { values: [1.0, 8192.0], places: [LEFT + 10.0, WIDTH - 130.0] };
/// The gradients all have one token count, so they lie in a strip of their own, in their order.
const TRAINING: [f64; 2] = [WIDTH - 95.0, WIDTH - MARGIN - 10.0];

pub(in crate::bench) struct Point {
    /// There are none for a gradient.
    pub(in crate::bench) tokens: Option<usize>,
    pub(in crate::bench) ratio: f64,
}

pub(in crate::bench) fn against_tokens(titles: &[String; 2], panels: &Groups<Point>) -> Document {
    let mut svg = page(titles, TOP - ROW + PANEL_HEIGHT * panels.len() as f64);
    for (index, (heading, points)) in panels.iter().enumerate() {
        let top = TOP + PANEL_HEIGHT * index as f64;
        svg.append(text(heading, [MARGIN, top - 10.0], INK).set("font-weight", "bold"));
        let ratios = axes(&mut svg, points, top);
        plot(&mut svg, points, &ratios);
    }
    svg
}

/// Draws axes that cover every point, and gives that of the ratios.
fn axes(svg: &mut Document, points: &[Point], top: f64) -> Scale {
    let tenths = points.iter().map(|point| 10.0 * point.ratio);
    let (least, most) =
        tenths.fold((9f64, 11f64), |(least, most), it| (least.min(it), most.max(it)));
    let values = [least.floor().max(least / 2.0), most.ceil()].map(|it| it / 10.0);
    let (bottom, right) = (top + PLOT_HEIGHT, WIDTH - MARGIN);
    let ratios = Scale { values, places: [bottom, top] };

    let mut labelled = f64::INFINITY;
    for tenths in (10.0 * values[0]).ceil() as u32..=most.ceil() as u32 {
        let ratio = f64::from(tenths) / 10.0;
        let y = ratios.at(ratio);
        if tenths == 10 || labelled - y >= ROW {
            svg.append(line([LEFT, y], [right, y], if tenths == 10 { INK } else { GRID }));
            let label = text(&format!("{ratio:.1}×"), [LEFT - 6.0, y + 4.0], FAINT);
            svg.append(label.set("text-anchor", "end"));
            labelled = y;
        }
    }
    let counts = (0..=13).map(|power| (TOKENS.at((1 << power).into()), (1 << power).to_string()));
    let labels = counts.chain([(TRAINING[0].midpoint(TRAINING[1]), "training".into())]);
    for (x, label) in labels {
        svg.append(text(&label, [x, bottom + ROW], FAINT).set("text-anchor", "middle"));
    }
    let legend = "Tokens. Each dot is a layer, and the line is the mean of each two doublings.";
    svg.append(text(legend, [LEFT, bottom + 2.0 * ROW], FAINT));
    ratios
}

fn plot(svg: &mut Document, points: &[Point], ratios: &Scale) {
    let forward = points.iter().filter_map(|it| Some((it.tokens? as f64, it.ratio))).collect_vec();
    let backward = points.iter().filter(|it| it.tokens.is_none()).map(|it| it.ratio).collect_vec();
    let pitch = (TRAINING[1] - TRAINING[0]) / backward.len() as f64;
    let in_strip = (0..).map(|index| (TRAINING[0] + pitch * f64::from(index)).round());
    let by_tokens = forward.iter().map(|&(tokens, ratio)| (TOKENS.at(tokens), ratio));
    for (x, ratio) in by_tokens.chain(in_strip.zip(backward.iter().copied())) {
        let dot = Circle::new().set("cx", x).set("cy", ratios.at(ratio)).set("r", 3);
        svg.append(dot.set("fill", colour_of(ratio)).set("fill-opacity", 0.7));
    }

    let ranges = forward.into_iter().into_group_map_by(|it| (it.0 as u32).min(8191).ilog(4));
    let means = ranges.into_iter().sorted_by_key(|it| it.0).map(|(_, range)| {
        let (tokens, speeds) = (range.iter().map(|it| it.0), range.iter().map(|it| it.1));
        (TOKENS.at(geometric_mean(tokens)), ratios.at(geometric_mean(speeds)))
    });
    let means = Polyline::new().set("points", means.collect_vec()).set("fill", "none");
    svg.append(means.set("stroke", INK).set("stroke-width", 2));
    if !backward.is_empty() {
        let y = ratios.at(geometric_mean(backward.into_iter()));
        svg.append(line([TRAINING[0], y], [TRAINING[1], y], INK).set("stroke-width", 2));
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::{FASTER, SLOWER},
        *,
    };

    #[test]
    fn every_ratio_is_a_dot_inside_the_plot_however_bad() {
        let points = [(Some(1), 4.0), (Some(8192), 0.03), (None, 1.0)];
        let points = points.map(|(tokens, ratio)| Point { tokens, ratio }).into();
        let svg = against_tokens(&Default::default(), &[("bf16".into(), points)]).to_string();
        let document = roxmltree::Document::parse(&svg).unwrap();
        let dots = document.descendants().filter(|it| it.has_tag_name("circle")).collect_vec();
        let each = |name| dots.iter().map(move |dot| dot.attribute(name).unwrap());
        let numbers = |name| each(name).map(|it| it.parse::<f64>().unwrap()).collect_vec();
        itertools::assert_equal(each("fill"), [FASTER, SLOWER, FASTER]);
        assert_eq!(numbers("cx"), [TOKENS.places[0], TOKENS.places[1], TRAINING[0]]);
        let [best, worst, even] = numbers("cy")[..] else { panic!("{svg}") };
        assert!(best == TOP && best < even && even < worst && worst <= TOP + PLOT_HEIGHT, "{svg}");
    }
}
