version: "1"
default: deny

tools:
  list_files: {}

  write_file:
    action: require_approval
    reason: Files in this folder are deployed as they are.

  delete_file:
    action: require_approval
    reason: A deleted file cannot be brought back.
    approval_timeout: 2m
