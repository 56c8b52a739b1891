tools:
  exec_code:
    deny_if:
      - conditions: [{path: args.timeot, op: gt, value: 60}]
