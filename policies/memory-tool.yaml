# Any server with one tool, `memory`, that has the commands and the replies of Anthropic's memory
# tool: view, create, str_replace, insert, delete and rename. A file's key is its path.
# Anthropic's SDKs take `/memoriesx.md` for `/memories/x.md`, so such a path is refused.

isolation: serial

lookup:
  tool: memory
  arguments: '{"command": "view", "path": target.path}'
  absent: &missing 'text.matches("^(Error[^\n]*: )?The path [^\n]* does not exist")'
  # A file without its heading and line numbers. Anything else, such as a directory, as it comes.
  content: >-
    !text.startsWith("Here's the content of ") ? text :
      text.split("\n").slice(1, size(text.split("\n"))).map(l, l.split("\t", 2)[1]).join("\n")
  # Not every server lets `create` replace a file.
  restore:
    - when: now == null && wanted != null
      tool: memory
      arguments: '{"command": "create", "path": target.path, "file_text": wanted}'
    - when: now != null && wanted != null
      tool: memory
      arguments: >-
        {"command": "str_replace", "path": target.path, "old_str": now, "new_str": wanted}
    - when: now != null && wanted == null
      tool: memory
      arguments: '{"command": "delete", "path": target.path}'

tools:
  memory:
    - when: args.command == "view" && args.?view_range.orValue(null) != null
      kind: read  # Part of a file earns no revision.

    # Nor does a directory, so none can be deleted or renamed with all that it holds.
    - when: args.command == "view" && !args.path.matches("^/memories[^/]")
      kind: read
      items: >-
        !text.startsWith("Here's the content of ") ? [] : [{"key": normpath(args.path), "content":
          text.split("\n").slice(1, size(text.split("\n"))).map(l, l.split("\t", 2)[1]).join("\n")}]

    # Some servers replace a file that exists, and some refuse to.
    - when: args.command == "create" && !args.path.matches("^/memories[^/]")
      kind: upsert
      keys: &file '[{"key": normpath(args.path), "path": args.path}]'
      failed: &failed 'text.matches("^(Error|No replacement was|The path [^\n]* does not exist)")'
      merge: {text: file_text}
      expect: after.exists(k, after[k].trim() == args.file_text.trim())

    - when: args.command == "str_replace" && !args.path.matches("^/memories[^/]")
      kind: correct
      keys: *file
      failed: *failed
      merge:
        parts: >-
          [{"key": normpath(args.path), "removes": [args.old_str],
            "adds": [args.?new_str.orValue("")]}]
      expect: >-
        cel.bind(new, args.?new_str.orValue(""), after.exists(k, after[k].contains(new) &&
          (after[k] != before[k] || args.old_str == new || !after[k].contains(args.old_str))))

    # A line number means something only in the file that was read.
    - when: args.command == "insert" && !args.path.matches("^/memories[^/]")
      kind: correct
      keys: *file
      failed: *failed
      expect: after.exists(k, after[k] != before[k] && after[k].contains(args.insert_text.trim()))

    - when: args.command == "delete" && !args.path.matches("^/memories[^/]")
      kind: correct
      keys: *file
      failed: *failed
      expect: size(after) == 0

    - when: >-
        args.command == "rename" &&
        ![args.old_path, args.new_path].exists(p, p.matches("^/memories[^/]"))
      otherwise: >-
        `command` must be view, create, str_replace, insert, delete or rename, and a path must have
        a slash after `/memories`.
      kind: upsert
      keys: '[args.old_path, args.new_path].map(p, {"key": normpath(p), "path": p})'
      failed: *failed
      expect: '!(normpath(args.old_path) in after) && normpath(args.new_path) in after'

# A directory's view has a heading, then a size and a path on each line, two levels deep.
scan:
  pages:
    - tool: memory
      arguments: '{"command": "view", "path": page.?folder.orValue("/memories/")}'
      absent: *missing
      items:
        - records: text.split("\n")
          when: record.matches("^[^\t]*\t/memories/.*[^/]$")
          target: 'cel.bind(path, record.split("\t", 2)[1], {"key": normpath(path), "path": path})'
      next: >-
        text.split("\n").map(l, l.matches("^[^\t]*\t/memories/.+/$"), {"folder": l.split("\t", 2)[1]})
  locate: '{"key": key, "path": key}'

probe:
  create:
    tool: memory
    arguments: '{"command": "create", "path": "/memories/" + name, "file_text": value}'
  read:
    tool: memory
    arguments: '{"command": "view", "path": "/memories/" + name}'
    value: text.split("\t", 2)[1]
  correct:
    tool: memory
    arguments: >-
      {"command": "str_replace", "path": "/memories/" + name,
        "old_str": text.split("\t", 2)[1], "new_str": value}
  remove: {tool: memory, arguments: '{"command": "delete", "path": "/memories/" + name}'}
