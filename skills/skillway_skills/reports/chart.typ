// Renders the data from _plot.py. A position is a fraction of the value axis.
#let data = json("data.json")
#let colors = ("#2b6cb0", "#dd8a2e", "#3f9b7a", "#b8475a", "#7b61b3", "#6b7785", "#a3872b", "#3aa6c4").map(rgb)
#let muted-color = rgb("#5b6672")
#let grid-stroke = 0.5pt + rgb("#d9dee4")
#let width = 174mm

#set page(width: width + 2 * data.margin * 1pt, height: auto, margin: data.margin * 1pt, fill: white)
#set text(font: data.fonts, size: 8.5pt, fill: rgb("#1c2530"))
#set block(spacing: 8pt)

// Places single-line text, aligned to the point (x, y).
#let place-text(x, y, alignment, body, angle: 0deg) = place(dx: x, dy: y, rotate(angle, box(
  width: 0pt,
  height: 0pt,
  place(alignment, context box(width: measure(body).width + 0.1pt, body)),
)))
#let max-text-width(texts) = calc.max(0pt, ..texts.map(item => measure(item).width))

#let draw-bars() = context {
  let value-labels = data.series.map(series => series.texts).flatten()
  let thickness = 10pt
  let step = thickness * data.series.len() + 5pt
  let start = max-text-width(data.labels) + 8pt
  let length = width - start - max-text-width(value-labels) - 6pt
  let x(position) = start + position * length
  block(width: width, height: step * data.labels.len(), {
    for (row, label) in data.labels.enumerate() {
      place-text(start - 8pt, (row + 0.5) * step, right + horizon, label)
      for (series-index, series) in data.series.enumerate() {
        let position = series.positions.at(row)
        if position == none { continue }
        let y = row * step + 2.5pt + series-index * thickness
        let (low, high) = (position, data.zero).sorted()
        place(dx: x(low), dy: y, rect(width: x(high) - x(low), height: thickness, fill: colors.at(series-index)))
        place-text(x(high) + 4pt, y + thickness / 2, left + horizon, text(fill: muted-color, series.texts.at(row)))
      }
    }
    place(dx: x(data.zero), line(angle: 90deg, length: 100%, stroke: 0.6pt + muted-color))
  })
}

#let draw-columns-or-lines() = context {
  let height = 105pt
  let start = max-text-width(data.ticks.map(tick => tick.text)) + 6pt
  let step = (width - start) / data.labels.len()
  let x(row) = start + (row + 0.5) * step
  let y(position) = 4pt + (1 - position) * height
  let label-interval = calc.ceil((max-text-width(data.labels) + 8pt) / step)
  // Up to 24 labels can be category names, so they are rotated instead of omitted.
  let is-rotated = label-interval > 1 and data.labels.len() <= 24
  block(width: width, height: height + 12pt + if is-rotated { max-text-width(data.labels) } else { 6pt }, {
    for tick in data.ticks {
      place(dx: start, dy: y(tick.position), line(length: width - start, stroke: grid-stroke))
      place-text(start - 6pt, y(tick.position), right + horizon, text(fill: muted-color, tick.text))
    }
    for (series-index, series) in data.series.enumerate() {
      let color = colors.at(series-index)
      let points = series.positions.enumerate()
      for (row, position) in points {
        if position == none { continue }
        if data.kind == "column" {
          let thickness = calc.min(step * 0.75 / data.series.len(), 40pt)
          let (low, high) = (position, data.zero).sorted()
          let offset = (series-index - data.series.len() / 2) * thickness
          place(dx: x(row) + offset, dy: y(high), rect(width: thickness, height: y(low) - y(high), fill: color))
          continue
        }
        let next-position = series.positions.at(row + 1, default: none)
        if next-position != none {
          let stroke = (paint: color, thickness: 1.3pt, cap: "round")
          place(line(start: (x(row), y(position)), end: (x(row + 1), y(next-position)), stroke: stroke))
        }
        if step > 10pt or next-position == none {
          place(dx: x(row) - 1.8pt, dy: y(position) - 1.8pt, circle(radius: 1.8pt, fill: color))
        }
      }
    }
    place(dx: start, dy: y(data.zero), line(length: width - start, stroke: 0.6pt + muted-color))
    for row in range(0, data.labels.len(), step: if is-rotated { 1 } else { label-interval }) {
      let label = text(fill: muted-color, data.labels.at(row))
      let half-width = measure(label).width / 2
      if is-rotated {
        place-text(x(row), y(0) + 6pt, right + horizon, label, angle: -90deg)
      } else if x(row) + half-width <= width or label-interval == 1 {
        place-text(calc.max(x(row), half-width), y(0) + 6pt, center + top, label)
      }
    }
  })
}

#if data.title != "" { block(below: 10pt, text(size: 11pt, weight: "bold", data.title)) }
#if data.series.len() > 1 {
  block(for (series-index, series) in data.series.enumerate() {
    box(box(width: 6pt, height: 6pt, fill: colors.at(series-index)) + h(4pt) + series.name) + h(12pt)
  })
}
#if data.labels.len() == 0 {
  text(fill: muted-color)[There is nothing to draw.]
} else if data.kind == "bar" { draw-bars() } else { draw-columns-or-lines() }
#for note in data.notes { block(text(fill: muted-color, note)) }
