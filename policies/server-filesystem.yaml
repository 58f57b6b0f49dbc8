# npm @modelcontextprotocol/server-filesystem: text files under one directory.
# A file's key is its path from that directory. The lookup uses the caller's own spelling, so a
# precondition is tested on the very file that the server would write, through any symlink.

# Where the gateway cannot see the directory, symlinks give one file many keys. So only a lock on
# the whole store keeps writers apart.
isolation: serial

vars:
  root: the absolute path of the directory that the server was given

# Every release has `read_file`. In the older ones an error starts with "Error: ".
lookup:
  name: file
  tool: read_file
  arguments: '{"path": target.path}'
  absent: &missing >-
    error && text.matches("^(Error: )?(ENOENT|Parent directory does not exist)") &&
    !respelled(target.path, vars.root)
  content: text
  keeps: '{"root": vars.root}'
  errors: &errors
    - when: 'text.matches("^(Error: )?(ENOENT|Parent directory does not exist)")'
      because: >-
        its name is stored in another Unicode form, and this release of the server would make a
        second one that looks the same. Copy the name from list_directory.
    - when: 'text.matches("^(Error: )?EISDIR")'
      because: >-
        it is a directory, and only a file can be written or moved here. To move a directory,
        create the new one and move each file; as a destination, give the file's own new path.
  # No tool deletes a file. U+FFFD may stand for bytes that are not text, which cannot be written.
  restore:
    - when: now == null && wanted != null && !wanted.contains("\ufffd") && key.contains("/")
      tool: create_directory
      arguments: '{"path": substitute(target.path, "/[^/]*$", "")}'
    - when: wanted != null && !wanted.contains("\ufffd")
      tool: write_file
      arguments: '{"path": target.path, "content": wanted}'
  empty: ""
  # The caller's spelling may lead elsewhere today, so a revert goes by the key. If the server still
  # has the file under an earlier `root`, the same key under today's is another file.
  resolve: >-
    (key.startsWith("/") ? [key] :
      (target.?root.orValue(vars.root) == vars.root ? [] : [target.root + "/" + key]) +
      [vars.root + "/" + key]
    ).map(p, {"key": realpath(p, vars.root), "path": p, "root": vars.root})

tools:
  read_file:
    - &part  # Part of a file earns no revision.
      when: '!(args.?head.orValue(0) in [0, null] && args.?tail.orValue(0) in [0, null])'
      kind: read
      optional: true
    - &whole
      kind: read
      items: '[{"key": realpath(args.path, vars.root), "content": text}]'
  read_text_file: [*part, {<<: *whole, optional: true}]

  # Each section is "PATH:\nCONTENT\n" or "PATH: Error - ...".
  read_multiple_files:
    kind: read
    items: >-
      sections(text, "\n---\n", args.paths.map(p, p + ":")).map(s, s.text.startsWith("\n"),
        {"key": realpath(s.heading.substring(0, size(s.heading) - 1), vars.root),
          "content": s.text.substring(1, size(s.text) - 1)})

  read_media_file: {kind: read, optional: true}
  list_directory: {kind: read}
  list_directory_with_sizes: {kind: read, optional: true}
  directory_tree: {kind: read}
  search_files: {kind: read}
  get_file_info: {kind: read}
  list_allowed_directories: {kind: read}

  write_file:
    when: &no_home '!(args.path + "/").startsWith("~/")'
    otherwise: &home >-
      A path may not start with `~` here, as the gateway cannot tell which file the server would
      take it for. Give the whole path.
    kind: upsert
    keys: &file '[{"key": realpath(args.path, vars.root), "path": args.path}]'
    merge: {text: content}
    # Half of a surrogate pair is stored as U+FFFD.
    expect: >-
      after.exists(k, after[k] == args.content ||
        after[k] == substitute(args.content, r"\p{Cs}", "\ufffd"))

  edit_file:
    - when: has(args.dryRun) && args.dryRun
      kind: read
    - when: *no_home
      otherwise: *home
      kind: correct
      keys: *file
      merge:
        parts: >-
          [{"key": realpath(args.path, vars.root),
            "removes": args.edits.map(e, e.oldText), "adds": args.edits.map(e, e.newText)}]
      # The server matches loosely and re-indents, so the exact result cannot be foretold. Its
      # reply is a diff, which has no hunk if the edits came to nothing.
      expect: >-
        after.exists(k, after[k] != before[k]) ||
        text.startsWith("```") && !text.contains("\n@@ -") ||
        size(after) == 1 && args.edits.all(e, e.oldText == e.newText ||
          e.oldText == substitute(e.newText, r"\p{Cs}", "\ufffd") ||
          after.exists(k, after[k].contains(e.newText) && !after[k].contains(e.oldText)))

  # Files only: a directory cannot be looked up, so it cannot be moved with all that it holds.
  move_file:
    when: '![args.source, args.destination].exists(p, (p + "/").startsWith("~/"))'
    otherwise: *home
    kind: upsert
    keys: >-
      [args.source, args.destination].map(p, {"key": realpath(p, vars.root), "path": p})
    expect: size(after) == 1 && realpath(args.destination, vars.root) in after

  create_directory:
    when: *no_home
    otherwise: *home
    kind: append
    keys: '[{"key": realpath(args.path, vars.root) + "/", "path": args.path}]'
    lookup:
      name: directory
      tool: list_directory
      arguments: '{"path": target.path}'
      absent: *missing
      errors: *errors
      content: '"directory"'
      restore:
        - when: wanted != null
          tool: create_directory
          arguments: '{"path": target.path}'
    expect: size(after) == 1

scan:
  pages:
    - tool: list_directory
      arguments: '{"path": vars.root + "/" + page.?folder.orValue("")}'
      absent: 'error && text.matches("^(Error: )?(ENOENT|Parent directory does not exist)")'
      items:
        - records: text.split("\n")
          when: record.startsWith("[FILE] ")
          target: >-
            cel.bind(path, vars.root + "/" + page.?folder.orValue("") + record.substring(7),
              {"key": realpath(path, vars.root), "path": path, "root": vars.root})
      next: >-
        text.split("\n").map(l, l.startsWith("[DIR] "),
          {"folder": page.?folder.orValue("") + l.substring(6) + "/"})
  # A folder stands where the file was, or a file where one of its folders was.
  absent: 'error && text.matches("^(Error: )?(EISDIR|ENOTDIR)")'
  include: ["*.md", "*.markdown", "*.mdc", "*.mdx", "*.txt", "*.org", "*.rst", "*.adoc"]
  skip: [".*", node_modules, site-packages, venv, vendor, __pycache__, Library]
  watch: '[vars.root + "/"]'
  locate: '{"key": key, "path": key.startsWith("/") ? key : vars.root + "/" + key}'

unfit:
  - when: server.name == "secure-filesystem-server" && !has(tools.write_file.inputSchema.properties)
    because: >-
      this release lists its tools without their arguments, as releases up to 2025.8.21 do when
      they are installed with zod 4; run release 2025.11.25 or later, or install zod 3 with it

# The server has no tool that deletes a file.
probe:
  create: &write
    tool: write_file
    arguments: '{"path": vars.root + "/" + name, "content": value}'
  read: {tool: read_file, arguments: '{"path": vars.root + "/" + name}', value: text}
  correct: *write
