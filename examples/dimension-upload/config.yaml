# Whenever uploads/products.csv is saved again, it replaces the table and its copy in a database.
# A file with a bad row changes neither.

tables:
  products:
    columns: {sku: {type: string, required: true}, name: string, price: "decimal(10,2)"}

jobs:
  load_products:
    description: The product list, and its SQL copy
    trigger:
      storage: {url: uploads, prefix: products, suffix: .csv, settle: 1s, every: 1s}
    steps:
      - ingest: {to: products, replace: true}
      - export:
          from: products
          to: ${PRODUCTS_DATABASE:-sqlite:products.db}
          create: true
          replace: true
