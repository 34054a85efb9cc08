name: syntax
spouts:
  numbers: { use: rate
bolts:
  show: { use: console, inputs: [numbers] }
