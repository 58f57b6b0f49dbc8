# The gateway's own server for the files that `coherence-gateway watch` names.
# A file's key is its real path. The server refuses any other spelling.
isolation: key

lookup:
  tool: read_memory_file
  arguments: '{"path": key}'
  absent: '!error && data.text == null'
  content: data.text
  restore:
    - when: wanted != null
      tool: write_memory_file
      arguments: '{"path": key, "text": wanted}'
    - when: wanted == null
      tool: delete_memory_file
      arguments: '{"path": key}'

tools:
  read_memory_file:
    kind: read
    items: 'data.text == null ? [] : [{"key": args.path, "content": data.text}]'
  list_memory_files:
    kind: read
  write_memory_file:
    kind: upsert
    keys: '[args.path]'
    merge: {text: text}
    expect: args.path in after && after[args.path] == args.text
  delete_memory_file:
    kind: correct
    keys: '[args.path]'
    expect: '!(args.path in after)'

scan:
  pages:
    - tool: list_memory_files
      items:
        - records: data.paths
          target: '{"key": record}'
  locate: '{"key": key}'
