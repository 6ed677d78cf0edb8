skep:
  target: test
  outputs:
    test:
      type: hive
      host: 127.0.0.1
      port: "{{ env_var('SKEP_PORT') | as_number }}"
      auth_type: ldap
      username: admin
      password: "{{ env_var('SKEP_TOKEN') }}"
      use_http_transport: false
      use_ssl: false
      schema: shop
      threads: 2
      usage_tracking: false
