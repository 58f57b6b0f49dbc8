# npm @modelcontextprotocol/server-filesystem: text files under one directory.
# A file's key is its path from that directory. The lookup uses the caller's own spelling, so a
# precondition is tested on the very file that the server would write, through any symlink.

# Symlinks give one file many keys, so only a lock on the whole store keeps writers apart.
isolation: serial

vars:
  root: the absolute path of the directory that the server was given

lookup:
  tool: read_text_file
  arguments: '{"path": target.path}'
  absent: &missing >-
    error && (text.startsWith("ENOENT") || text.startsWith("Parent directory does not exist"))
  content: text

tools:
  read_text_file: &read
    - when: has(args.head) || has(args.tail)  # part of a file earns no revision
      kind: read
    - kind: read
      items: '[{"key": normpath(args.path, vars.root), "content": text}]'
  read_file: *read

  read_media_file: {kind: read}
  read_multiple_files: {kind: read}
  list_directory: {kind: read}
  list_directory_with_sizes: {kind: read}
  directory_tree: {kind: read}
  search_files: {kind: read}
  get_file_info: {kind: read}
  list_allowed_directories: {kind: read}

  # The server expands "~" to a directory that the key would not show, so no write may use it.
  write_file:
    when: &no_home '!args.path.matches("^~(/|$)")'
    kind: upsert
    keys: &file '[{"key": normpath(args.path, vars.root), "path": args.path}]'
    expect: after.exists(k, after[k] == args.content)

  edit_file:
    - when: has(args.dryRun) && args.dryRun
      kind: read
    - when: *no_home
      kind: correct
      keys: *file
      # The server matches loosely and re-indents, so the exact result cannot be foretold.
      expect: >-
        after.exists(k, after[k] != before[k] || args.edits.all(e, e.oldText == e.newText ||
          after[k].contains(e.newText) && !after[k].contains(e.oldText)))

  # Files only: a directory cannot be looked up, so it cannot be moved with all that it holds.
  move_file:
    when: '![args.source, args.destination].exists(p, p.matches("^~(/|$)"))'
    kind: upsert
    keys: >-
      [args.source, args.destination].map(p, {"key": normpath(p, vars.root), "path": p})
    expect: >-
      !(normpath(args.source, vars.root) in after) && normpath(args.destination, vars.root) in after

  create_directory:
    when: *no_home
    kind: append
    keys: '[{"key": normpath(args.path, vars.root) + "/", "path": args.path}]'
    lookup:
      tool: list_directory
      arguments: '{"path": target.path}'
      absent: *missing
      content: '"directory"'
    expect: size(after) == 1

# The server has no tool that deletes a file.
probe:
  create: &write
    tool: write_file
    arguments: '{"path": vars.root + "/" + name, "content": value}'
  read: {tool: read_text_file, arguments: '{"path": vars.root + "/" + name}', value: text}
  correct: *write
