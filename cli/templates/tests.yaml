
tests:  # gale test
  each word is counted:
    feed: { into: split, tuples: [to be, or not to be] }
    expect: { from: count, tuples: [[to, 2], [be, 2], [or, 1], [not, 1]] }
