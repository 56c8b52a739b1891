default: deny
hide: ["destroy_*"]
tools:
  list_sandboxes: {}
  buy_credits: {action: require_approval}
  exec_code:
    require:
      - conditions: [{path: args.language, op: in, value: [python]}]
    approval_if:
      - conditions: [{path: args.timeout, op: gt, value: 60}]
    limits:
      - {window: minute, max: 10}
tests:
  - {tool: exec_code, args: {language: ruby}, expect: deny}
