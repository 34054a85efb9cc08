name: words
variables: { text: text.txt }
spouts:
  lines: { use: file, with: { path: "${text}" } }
bolts:
  split: { use: select, inputs: [lines], with: { fields: { word: "line.lower().findAll('[a-z]+')" } } }
  words: { use: flatten, inputs: [split], with: { field: word } }
  sketches:
    use: window
    inputs: [words]
    with:
      size: all
      aggregates: { top: "top_k(word, 20)", different: approx_distinct(word) }
  save: { use: file, with: { path: words.jsonl }, inputs: [sketches] }
