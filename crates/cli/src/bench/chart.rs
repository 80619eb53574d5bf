//! The ratios to the peer, as bars on a logarithmic axis.

use crate::statistics::geometric_mean;
use itertools::Itertools;
use svg::{
    Document, Node,
    node::element::{Line, Rectangle, Text},
};

const WIDTH: f64 = 760.0;
const MARGIN: f64 = 16.0;
const ROW: f64 = 18.0;
/// Where the axis starts and ends. Labels lie to its left, and figures beside their bars.
const AXIS: [f64; 2] = [230.0, WIDTH - 56.0];

const INK: &str = "#1f2328";
const FAINT: &str = "#59636e";
const GRID: &str = "#d8dee4";
/// Blue and orange stay apart in every common kind of colour blindness.
const FASTER: &str = "#2a6fbb";
const SLOWER: &str = "#d9730d";

pub(super) struct Chart {
    pub(super) title: String,
    pub(super) subtitle: String,
    /// Each has a heading.
    pub(super) groups: Vec<(String, Vec<Bar>)>,
}

pub(super) struct Bar {
    pub(super) label: String,
    /// There is none if the shape failed, or had no peer.
    pub(super) ratio: Option<f64>,
}

/// The powers of two at the ends of the axis.
struct Scale([i32; 2]);

impl Scale {
    fn covering(ratios: impl Iterator<Item = f64>) -> Self {
        let (least, most) = ratios
            .map(f64::log2)
            .fold((-1f64, 1f64), |(least, most), it| (least.min(it), most.max(it)));
        Self([least.floor() as i32, most.ceil() as i32])
    }

    fn x(&self, ratio: f64) -> f64 {
        let [least, most] = self.0.map(f64::from);
        let x = AXIS[0] + (AXIS[1] - AXIS[0]) * (ratio.log2() - least) / (most - least);
        (x * 10.0).round() / 10.0
    }
}

impl Chart {
    pub(super) fn to_svg(&self) -> String {
        let bars = || self.groups.iter().flat_map(|(_, bars)| bars);
        let scale = Scale::covering(bars().filter_map(|bar| bar.ratio));
        let top = MARGIN + 3.5 * ROW;
        let bottom = top + ROW * (bars().count() as f64 + 1.5 * self.groups.len() as f64);
        let mut svg = Document::new()
            .set("viewBox", (0, 0, WIDTH, bottom + MARGIN))
            .set("width", WIDTH)
            .set("font-family", "system-ui, sans-serif")
            .set("font-size", 12)
            .add(Rectangle::new().set("width", "100%").set("height", "100%").set("fill", "white"))
            .add(text(&self.title, [MARGIN, MARGIN + 10.0], INK).set("font-size", 16))
            .add(text(&self.subtitle, [MARGIN, MARGIN + 10.0 + ROW], FAINT));
        for ratio in (scale.0[0]..=scale.0[1]).map(|power| 2f64.powi(power)) {
            let (x, colour) = (scale.x(ratio), if ratio == 1.0 { INK } else { GRID });
            let line = Line::new().set("x1", x).set("x2", x).set("y1", top).set("y2", bottom);
            svg.append(line.set("stroke", colour));
            svg.append(
                text(&format!("{ratio}×"), [x, top - 6.0], FAINT).set("text-anchor", "middle"),
            );
        }

        let mut y = top;
        for (heading, bars) in &self.groups {
            y += 1.5 * ROW;
            let ratios = bars.iter().filter_map(|bar| bar.ratio).collect_vec();
            let mean = (!ratios.is_empty())
                .then(|| format!(" (mean {:.2})", geometric_mean(ratios.into_iter())));
            let heading = heading.clone() + &mean.unwrap_or_default();
            svg.append(text(&heading, [MARGIN, y - 5.0], INK).set("font-weight", "bold"));
            for bar in bars {
                y += ROW;
                bar.draw(&mut svg, &scale, y);
            }
        }
        svg.to_string() + "\n"
    }
}

impl Bar {
    /// In the row whose foot is at `y`.
    fn draw(&self, svg: &mut Document, scale: &Scale, y: f64) {
        let (baseline, even) = (y - 5.0, scale.x(1.0));
        svg.append(text(&self.label, [2.0 * MARGIN, baseline], INK));
        let Some(ratio) = self.ratio else {
            return svg.append(text("not compared", [even + 5.0, baseline], FAINT));
        };
        let (end, is_faster) = (scale.x(ratio), ratio >= 1.0);
        let width = format!("{:.1}", (end - even).abs());
        let bar = Rectangle::new().set("x", end.min(even)).set("width", width);
        let bar = bar.set("y", y - ROW + 3.0).set("height", ROW - 6.0);
        svg.append(bar.set("fill", if is_faster { FASTER } else { SLOWER }));
        let (x, anchor) = if is_faster { (end + 5.0, "start") } else { (end - 5.0, "end") };
        svg.append(text(&format!("{ratio:.2}"), [x, baseline], INK).set("text-anchor", anchor));
    }
}

/// The crate escapes markup, but XML has no form at all for most control characters.
fn text(content: &str, [x, y]: [f64; 2], colour: &str) -> Text {
    let content = content
        .replace(|it: char| it.is_control() || matches!(it, '\u{FFFE}' | '\u{FFFF}'), "\u{FFFD}");
    Text::new(content).set("x", format!("{x:.1}")).set("y", y).set("fill", colour)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(heading: &str, ratios: &[Option<f64>]) -> String {
        let bars = ratios.iter().map(|&ratio| Bar { label: "1x2x3".into(), ratio }).collect();
        let groups = vec![(heading.into(), bars)];
        Chart { title: "title".into(), subtitle: "subtitle".into(), groups }.to_svg()
    }

    #[test]
    fn equal_factors_either_way_make_equal_bars_on_either_side() {
        let svg = chart("class", &[Some(2.0), Some(0.5), None]);
        let document = roxmltree::Document::parse(&svg).unwrap();
        let bars = document.descendants().filter(|it| it.has_tag_name("rect")).skip(1);
        let bars = bars.map(|it| ["x", "width", "fill"].map(|name| it.attribute(name).unwrap()));
        itertools::assert_equal(bars, [["467", "237.0", FASTER], ["230", "237.0", SLOWER]]);
        assert!(svg.contains("class (mean 1.00)") && svg.contains("not compared"), "{svg}");
    }

    #[test]
    fn a_users_text_stays_text() {
        let svg = chart("</text><script>&\u{1}", &[None]);
        let document = roxmltree::Document::parse(&svg).unwrap();
        let mut texts = document.descendants().filter_map(|node| node.text());
        assert!(texts.any(|text| text.trim() == "</text><script>&\u{FFFD}"), "{svg}");
    }
}
