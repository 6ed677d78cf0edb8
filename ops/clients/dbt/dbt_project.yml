name: shop
profile: skep
flags:
  send_anonymous_usage_stats: false
