name: secrets
spouts:
  orders: { use: http, with: { listen: 8080, token: hünter2, bufer: 1MiB }, emits: [id] }
bolts:
  save:
    use: postgres
    with: { url: "postgres://gale:hunter2@localhost/shop", table: orders }
    inputs: [orders]
  tell:
    use: http
    with:
      url: https://example.com/orders
      headers: { Accept: text/plain, Authorization: Bearer hunter2 }
    inputs: [orders]
  other:
    use: postgres
    with: { url: "host=localhost password=hunter2", table: orders, pasword: "${env:P}", ssl.password: hunter2 }
    inputs: [orders]
