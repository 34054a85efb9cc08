name: renamed-keys
spouts:
  one: { use: rate }
  two: { use: rate }
bolts:
  show:
    use: console
    inputs:
      - { from: one, grouping: fields, by: [n], renamed_from: [number, at] }
      - { from: two, renamed_from: print }
