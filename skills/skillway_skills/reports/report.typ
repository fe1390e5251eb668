// Renders the data from pdf.py. Text is inserted as strings and never parsed as markup.
#let data = json("data.json")
#let accent-color = rgb("#1f4e79")
#let muted-color = rgb("#5b6672")
#let stripe-color = rgb("#f1f4f8")

#set document(title: data.title)
#set text(font: data.fonts, size: 10pt, fill: rgb("#1c2530"), ligatures: false)
#set page(
  paper: "a4",
  flipped: data.landscape,
  margin: (x: 18mm, top: 18mm, bottom: 20mm),
  footer: context {
    set text(size: 8pt, fill: muted-color)
    grid(
      columns: (1fr, auto),
      gutter: 12pt,
      data.footer,
      [Page #counter(page).display() of #counter(page).final().first()],
    )
  },
)
#show heading: set text(size: 21pt, fill: accent-color)

#heading(data.title)
#if data.subtitle != "" { block(above: 11pt, text(size: 12pt, fill: muted-color, data.subtitle)) }
#block(above: 10pt, line(length: 100%, stroke: 1pt + accent-color))

#if data.notice.len() > 0 {
  block(width: 100%, inset: 9pt, fill: rgb("#fff4dc"), stroke: (left: 3pt + rgb("#d98a00")), {
    strong(data.notice.first())
    for reason in data.notice.slice(1) { linebreak() + reason }
  })
}

#if data.figures.len() > 0 {
  let column-count = if data.figures.len() <= 4 { data.figures.len() } else { 3 }
  grid(
    columns: (1fr,) * column-count,
    gutter: 6pt,
    inset: 9pt,
    fill: (x, y) => if y * column-count + x < data.figures.len() { stripe-color },
    ..data.figures.map(((name, value)) => stack(
      spacing: 7pt,
      text(size: 9pt, fill: muted-color, name),
      layout(available => {
        // A number cannot wrap, so the font size is reduced to fit it.
        let width = measure(text(size: 15pt, weight: "bold", value)).width
        text(size: calc.max(8pt, 15pt * (available.width / calc.max(width, available.width))), weight: "bold", value)
      }),
    )),
  )
}

#if data.text != "" { par(data.text) }

#for file in data.images {
  let unscaled = image(file)
  block(above: 14pt, below: 14pt, layout(available => {
    let natural-size = measure(unscaled)
    let factor = calc.min(1, available.width / natural-size.width, 0.8 * available.height / natural-size.height)
    image(file, width: natural-size.width * factor)
  }))
}

#for table-data in data.tables {
  set text(size: data.font_size * 1pt)
  if table-data.caption != "" { block(above: 16pt, below: 6pt, sticky: true, text(fill: muted-color, table-data.caption)) }
  let totals = table-data.totals.map(cell => table.cell(fill: none, stroke: (top: 0.8pt + accent-color), strong(cell)))
  set table.cell(breakable: table-data.has_long_cells)
  table(
    columns: table-data.widths.map(width => width * 1fr),
    align: table-data.numeric.map(numeric => if numeric { right } else { left }),
    inset: (x: 0.5em, y: 0.5em),
    stroke: none,
    fill: (_, y) => if y == 0 { accent-color } else if calc.even(y) { stripe-color },
    table.header(..table-data.header.map(name => text(fill: white, weight: "bold", name))),
    ..table-data.cells,
    ..totals,
  )
}
#if data.is_empty { text(fill: muted-color)[The table has no rows.] }
