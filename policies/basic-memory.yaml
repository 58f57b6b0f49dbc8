# PyPI basic-memory: Markdown notes, indexed as a graph.
# A note can be named by title, path, permalink or URL. Its key is its permalink, and its content
# is the whole file, frontmatter included.

isolation: serial

lookup:
  tool: read_note
  arguments: >-
    {"identifier": target.key, "project": target.project, "project_id": target.project_id,
      "output_format": "json", "include_frontmatter": true}
  absent: data.result.?error.orValue("") == "NOTE_NOT_FOUND"
  key: data.result.permalink
  content: data.result.content

tools:
  read_note:
    - when: >-
        args.?start_line.orValue(null) != null || args.?end_line.orValue(null) != null ||
        !args.?include_content.orValue(true)
      kind: read
    - when: args.?output_format.orValue("text") == "text"
      kind: read
      items: >-
        !text.startsWith("---\n") ? [] :
          text.split("\n---", 2)[0].split("\n").filter(l, l.startsWith("permalink: "))
            .map(l, {"key": l.substring(11), "content": text})
    - kind: read
      items: >-
        !args.?include_frontmatter.orValue(false) || data.result.content == null ? [] :
          [{"key": data.result.permalink, "content": data.result.content}]

  basic_memory_diagnostics: {kind: read}
  build_context: {kind: read}
  cat: {kind: read}
  fetch: {kind: read}
  find: {kind: read}
  grep: {kind: read}
  list_directory: {kind: read}
  list_memory_projects: {kind: read}
  list_workspaces: {kind: read}
  ls: {kind: read}
  man: {kind: read}
  read_content: {kind: read}
  recent_activity: {kind: read}
  schema_diff: {kind: read}
  schema_infer: {kind: read}
  schema_validate: {kind: read}
  search: {kind: read}
  search_notes: {kind: read}
  tail: {kind: read}
  view_note: {kind: read}

  # `keys` works out the file's name as the server does. The lookup cannot name a workspace.
  write_note:
    when: >-
      args.?workspace.orValue(null) == null && args.directory.matches(r"^[\pL\pN ._/-]*$") &&
      !args.title.matches(r"^\.|\.$")
    kind: upsert
    keys: >-
      [{"key": normpath("/" + args.directory.trim() + "/" + args.title.split("")
          .map(c, c.matches(r'[/\\<>:"|?*]') ? "-" : c).join().split("-").filter(p, p != "")
          .join("-") + ".md").substring(1),
        "project": args.?project.orValue(null), "project_id": args.?project_id.orValue(null)}]
    # Should the server mean another file than the lookup did, it must not replace it unseen.
    set: 'size(before) == 0 ? {"overwrite": false} : {}'
    conflict: &conflict >-
      error && text.matches(
        "^# [^\n]*(?i:revision conflict|already exists)|NOTE_(REVISION_CONFLICT|ALREADY_EXISTS)")
    # The server rewrites frontmatter, so only what follows it can be foretold.
    expect: >-
      cel.bind(body, (args.content.startsWith("---\n") && args.content.contains("\n---") ?
          args.content.split("\n---", 2)[1] : args.content).trim(),
        after.exists(k, after[k].split("\n---", 2)[1].trim() == body))

  edit_note:
    - when: >-
        args.?workspace.orValue(null) == null && args.?metadata.orValue(null) == null &&
        args.operation in ["append", "prepend", "insert_before_section", "insert_after_section"]
      kind: append
      keys: &note >-
        [{"key": args.identifier,
          "project": args.?project.orValue(null), "project_id": args.?project_id.orValue(null)}]
      conflict: *conflict
      expect: >-
        after.exists(k, after[k].contains(args.content.trim()) &&
          (args.content.trim() == "" || after[k] != before[?k].orValue("")))
    - when: args.?workspace.orValue(null) == null
      kind: correct
      keys: *note
      conflict: *conflict
      expect: >-
        after.exists(k, after[k].contains(args.content.trim()) &&
          (args.operation != "find_replace" || after[k] != before[k] ||
            args.find_text == args.content || !after[k].contains(args.find_text)))

  delete_note:
    - &directory
      when: args.?is_directory.orValue(false)
      kind: bulk
    - kind: correct
      keys: *note
      # A title may find another note once this one has gone.
      expect: '!before.exists(k, k in after && after[k] == before[k])'

  # A moved note may keep its permalink and its content, so nothing can be expected of it.
  move_note:
    - *directory
    - kind: correct
      keys: *note

  create_memory_project: {kind: bulk}
  delete_project: {kind: bulk}

probe:
  create:
    tool: write_note
    arguments: '{"title": name, "directory": "/", "content": value}'
  read:
    tool: read_note
    arguments: '{"identifier": name}'
    value: text.split("\n---", 2)[1]
  correct:
    tool: write_note
    arguments: '{"title": name, "directory": "/", "content": value, "overwrite": true}'
  remove: {tool: delete_note, arguments: '{"identifier": name}'}
