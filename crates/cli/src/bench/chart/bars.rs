//! A bar for each shape.

use super::{
    FAINT, GRID, Groups, INK, MARGIN, ROW, Scale, TOP, WIDTH, colour_of, line, page, text,
};
use crate::statistics::geometric_mean;
use itertools::Itertools;
use svg::{Document, Node, node::element::Rectangle};

/// Where the axis starts and ends. Labels lie to its left, and figures beside their bars.
const AXIS: [f64; 2] = [230.0, WIDTH - 56.0];

pub(in crate::bench) struct Bar {
    pub(in crate::bench) label: String,
    /// There is none if the shape failed, or had no peer.
    pub(in crate::bench) ratio: Option<f64>,
}

pub(in crate::bench) fn bars(titles: &[String; 2], groups: &Groups<Bar>) -> Document {
    let all = || groups.iter().flat_map(|(_, bars)| bars);
    let powers = all().filter_map(|bar| bar.ratio).map(f64::log2);
    let (least, most) =
        powers.fold((-1f64, 1f64), |(least, most), it| (least.min(it), most.max(it)));
    let [least, most] = [least.floor() as i32, most.ceil() as i32];
    let scale = Scale { values: [least, most].map(|power| 2f64.powi(power)), places: AXIS };
    let bottom = TOP + ROW * (all().count() as f64 + 1.5 * groups.len() as f64);
    let mut svg = page(titles, bottom);
    for ratio in (least..=most).map(|power| 2f64.powi(power)) {
        let x = scale.at(ratio);
        svg.append(line([x, TOP], [x, bottom], if ratio == 1.0 { INK } else { GRID }));
        svg.append(text(&format!("{ratio}×"), [x, TOP - 6.0], FAINT).set("text-anchor", "middle"));
    }

    let mut y = TOP;
    for (heading, bars) in groups {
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
    svg
}

impl Bar {
    /// In the row whose foot is at `y`.
    fn draw(&self, svg: &mut Document, scale: &Scale, y: f64) {
        let (baseline, even) = (y - 5.0, scale.at(1.0));
        svg.append(text(&self.label, [2.0 * MARGIN, baseline], INK));
        let Some(ratio) = self.ratio else {
            return svg.append(text("not compared", [even + 5.0, baseline], FAINT));
        };
        let (end, is_faster) = (scale.at(ratio), ratio >= 1.0);
        let width = format!("{:.1}", (end - even).abs());
        let bar = Rectangle::new().set("x", end.min(even)).set("width", width);
        let bar = bar.set("y", y - ROW + 3.0).set("height", ROW - 6.0);
        svg.append(bar.set("fill", colour_of(ratio)));
        let (x, anchor) = if is_faster { (end + 5.0, "start") } else { (end - 5.0, "end") };
        svg.append(text(&format!("{ratio:.2}"), [x, baseline], INK).set("text-anchor", anchor));
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::{FASTER, SLOWER},
        *,
    };

    fn chart(heading: &str, ratios: &[Option<f64>]) -> String {
        let group = ratios.iter().map(|&ratio| Bar { label: "1x2x3".into(), ratio }).collect();
        bars(&["title".into(), "subtitle".into()], &[(heading.into(), group)]).to_string()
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
