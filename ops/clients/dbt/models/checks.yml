models:
  - name: merged
    columns:
      - name: id
        data_tests: [unique, not_null]
