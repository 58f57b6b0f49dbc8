# The small server of `coherence-gateway demo`, and the shortest useful pack.
isolation: key

lookup:
  tool: read_note
  arguments: '{"name": key}'
  absent: data.text == null
  content: data.text
  restore:
    - when: wanted != null
      tool: write_note
      arguments: '{"name": key, "text": wanted}'
    - when: wanted == null
      tool: delete_note
      arguments: '{"name": key}'

tools:
  read_note:
    kind: read
    items: 'data.text == null ? [] : [{"key": args.name, "content": data.text}]'
  list_notes:
    kind: read
  write_note:
    kind: upsert
    keys: '[args.name]'
    merge: {text: text}
    expect: args.name in after && after[args.name] == args.text
  delete_note:
    kind: correct
    keys: '[args.name]'
    expect: '!(args.name in after)'

scan:
  pages:
    - tool: list_notes
      items: [{records: data.names, target: '{"key": record}'}]
  locate: '{"key": key}'

probe:
  create: &write {tool: write_note, arguments: '{"name": name, "text": value}'}
  read: {tool: read_note, arguments: '{"name": name}', value: data.text}
  correct: *write
  remove: {tool: delete_note, arguments: '{"name": name}'}
