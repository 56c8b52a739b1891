# Every key of version 1 of the policy format. Later releases must load it to v1.json.
version: "1"
description: Every key
default: deny
shadow: false
hide: [drop_*, wipe]
hide_denied: true
all_tools:
  deny_if:
    - conditions: [{path: args.env, op: eq, value: prod}]
  limits:
    - {max: 100, window: hour, scope: global}
  timeout: 2m
tools:
  ping: {}
  secret: {hide: true}
  retired: {action: deny, reason: Use run.}
  deploy: {action: require_approval, reason: It goes live., approval_timeout: 10m, rate_limit: 5/day}
  fetch:
    rate_limit: {max: 3, window: 90}
    require:
      - conditions:
          - {path: args.url, op: host_in, value: ["*.example.com"]}
          - {path: args.into, op: path_within, value: [downloads]}
          - {path: args.headers, op: schema, value: {type: object, maxProperties: 4}}
  run:
    description: Runs a command
    action: allow
    require:
      - name: known commands
        on_deny: Use ls or git status.
        conditions:
          - {path: args.command, op: runs_only, value: [ls, git status]}
          - {path: args.command, op: max_length, value: 200}
          - {path: caller.scopes, op: contains, value: run}
    deny_if:
      - conditions: [{path: args.command, op: runs_any, value: [ls -R]}]
        shadow: true
      - conditions: [{path: "args.files.#.name", op: regex, value: '^\.'}]
      - conditions: [{path: args.user, op: exists, value: true}, {path: args.user, op: not_in, value: [app]}, {path: args.user, op: neq, value: web}]
    approval_if:
      - conditions: [{path: args.cpus, op: gt, value: 4}, {path: args.cpus, op: lte, value: 64.5}]
      - conditions: [{path: args.nice, op: lt, value: 0}, {path: args.nice, op: gte, value: -20}]
    limits:
      - {counter: runs, max: 10, window: minute, on_deny: Slow down., refund: on_error}
      - {max: 60000, window: day, algorithm: fixed, scope: tenant, increment_from: usage.duration_ms}
      - {max: 3, window: 15m, scope: session, per: args, shadow: true}
      - {max: 50, window: week, scope: policy, increment: 5, when: [{path: args.size, op: in, value: [large]}]}
    concurrency:
      - {counter: running, max: 2, scope: grant, per: args.box, on_deny: Wait., shadow: false}
    timeout: 30s
    max_output_bytes: 65536
  legacy:
    rules:
      - {name: small, conditions: [{path: args.n, op: lte, value: 5}], on_deny: Too many.}
      - {action: require_approval, approval_timeout: 1m, conditions: [{path: args.n, op: eq, value: 5}]}
      - {rate_limit: 10/minute, on_deny: Later.}
      - conditions: [{path: state.legacy.total, op: lt, value: 100}]
        state: {counter: total, window: day, increment_from: args.n}
tests:
  - {name: lists, tool: run, args: {command: ls}, caller: {grant: g, tenant: t, scopes: [run]}, expect: allow}
  - {tool: deploy, expect: approval}
  - {tool: wipe, expect: deny}
