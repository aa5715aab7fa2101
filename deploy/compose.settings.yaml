# What compose.yaml adds to the repository's config.yaml, which includes this file.
lake: /data/lake
listen: 0.0.0.0:9464
batching: {max_age: 5s}

# Through a published port a browser is not on loopback, so the status page needs a token to show rows.
tokens:
  viewer: {token: "${VIEWER_TOKEN}", role: viewer}
