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
  keeps: '{"file_path": data.result.file_path}'
  # Reads come from its database, which takes about a second to notice that a file has been saved.
  file:
    tool: list_memory_projects
    arguments: '{"output_format": "json"}'
    paths: >-
      folders.result.projects.map(p, p.source == "local" &&
        (target.project_id == null ? target.project in [null, p.name] :
          target.project_id == p.external_id),
        p.local_path + "/" + data.result.file_path)
  # `write_note` rewrites a text and makes the file's name from the title. So a note that has gone
  # is made under a plain name, given its exact text, and moved to its path. A version from before
  # `keeps` has no path, and goes where its permalink and its title point. The server would put a
  # second frontmatter before a byte order mark.
  restore:
    - when: now != null && wanted != null
      tool: edit_note
      arguments: >-
        {"identifier": target.key, "project": target.project, "project_id": target.project_id,
          "operation": "find_replace", "find_text": now,
          "content": substitute(wanted, "^\ufeff", "")}
    - when: &anew now == null && wanted != null
      tool: write_note
      arguments: >-
        cel.bind(name, "restoring-" + sha256(wanted).substring(0, 12),
          {"title": name, "directory": "/", "content": "---\npermalink: " + name + "\n---\n" + name,
            "overwrite": false, "project": target.project, "project_id": target.project_id})
    - when: *anew
      tool: edit_note
      arguments: >-
        cel.bind(name, "restoring-" + sha256(wanted).substring(0, 12),
          {"identifier": name + ".md", "operation": "find_replace",
            "find_text": "---\ntitle: " + name + "\ntype: note\npermalink: " + name + "\n---\n\n" + name,
            "content": substitute(wanted, "^\ufeff", ""),
            "project": target.project, "project_id": target.project_id})
    - when: *anew
      tool: move_note
      arguments: >-
        {"identifier": "restoring-" + sha256(wanted).substring(0, 12) + ".md",
          "destination_path": has(target.file_path) ? target.file_path :
            target.key.endsWith(".md") ? target.key :
            substitute(wanted.split("\npermalink: ", 2)[1].split("\n", 2)[0], "^[^/]*/|[^/]*$", "") +
              substitute(wanted.split("\ntitle: ", 2)[1].split("\n", 2)[0].trim(),
                r"""^['"]|['"]$|[/\\<>:"|?*]""", "") + ".md",
          "project": target.project, "project_id": target.project_id}
    - when: now != null && wanted == null
      tool: delete_note
      arguments: >-
        {"identifier": target.key, "project": target.project, "project_id": target.project_id}

tools:
  read_note:
    - when: >-
        args.?start_line.orValue(null) != null || args.?end_line.orValue(null) != null ||
        !args.?include_content.orValue(true)
      kind: read
    - when: args.?output_format.orValue("text") == "text"
      kind: read
      items: >-
        !text.matches("^\ufeff?---\r?\n") ? [] :
          text.split("\n---", 2)[0].split("\n").filter(l, l.startsWith("permalink: "))
            .map(l, {"key": substitute(l.substring(11).trim(), "^['\"]|['\"]$", ""),
              "content": text})
    - kind: read
      items: >-
        !args.?include_frontmatter.orValue(false) || data.result.permalink == null ? [] :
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

  # `keys` works out the file's name as the server does. The lookup cannot name a workspace, and
  # what the server makes of an accent that stands alone depends on its system.
  write_note:
    when: >-
      args.?workspace.orValue(null) == null &&
      substitute(args.directory, r"\pM", "") == args.directory
    otherwise: >-
      Leave out `workspace`, and name the project with `project` or `project_id`. In `directory`,
      write each accented letter as one character.
    kind: upsert
    keys: >-
      cel.bind(directory, substitute(args.directory.trim(), r"[^\pL\pN. _\\/-]", ""),
        cel.bind(name, substitute(substitute(substitute(args.title, r'[-/\\<>:"|?*]+', "-"),
            r"^\.+|\.+$", ""), "^-+|-+$", ""),
          [{"key": normpath("/" + substitute(directory, " +$", "").replace("\\", "/") + "/" +
              name + ".md").substring(1),
            "project": args.?project.orValue(null), "project_id": args.?project_id.orValue(null)}]))
    # Should the server mean another file than the lookup did, it must not replace it unseen.
    set: 'size(before) == 0 ? {"overwrite": false} : {}'
    conflict: &conflict >-
      error && text.matches(
        "^# [^\n]*(?i:revision conflict|already exists)|NOTE_(REVISION_CONFLICT|ALREADY_EXISTS)")
    # The server rewrites frontmatter and line ends, so only the words that follow can be foretold.
    expect: >-
      cel.bind(content, substitute(args.content, "^\ufeff", "").replace("\r\n", "\n").trim(),
        cel.bind(body, (content.startsWith("---\n") && content.contains("\n---") ?
            content.split("\n---", 2)[1] : content).trim(),
          after.exists(k, substitute(after[k].replace("\r\n", "\n").split("\n---", 2)[1].trim(),
            "^\ufeff", "").trim() in [body, content])))

  edit_note:
    - when: >-
        args.?workspace.orValue(null) == null && args.?metadata.orValue(null) == null &&
        args.operation in ["append", "prepend", "insert_before_section", "insert_after_section"]
      kind: append
      keys: &note >-
        [{"key": args.identifier,
          "project": args.?project.orValue(null), "project_id": args.?project_id.orValue(null)}]
      conflict: *conflict
      merge:
        parts: >-
          [{"key": args.identifier, "removes": [], "adds": [args.content],
            "at": args.operation == "append" ? "end" : "elsewhere"}]
      expect: >-
        after.exists(k,
          after[k].replace("\r\n", "\n").contains(args.content.replace("\r\n", "\n").trim()) &&
          (args.content.trim() == "" || after[k] != before[?k].orValue("")))
    - when: >-
        args.?workspace.orValue(null) == null && args.?metadata.orValue(null) == null &&
        args.operation == "find_replace" && args.?find_text.orValue(null) != null
      kind: correct
      keys: *note
      conflict: *conflict
      merge:
        parts: '[{"key": args.identifier, "removes": [args.find_text], "adds": [args.content]}]'
      # `replace_section` leaves out a first line that repeats the section's heading.
      expect: &edited >-
        cel.bind(lines, (args.content.replace("\r\n", "\n").trim() + "\n").split("\n", 2),
          cel.bind(repeats, args.operation == "replace_section" &&
              lines[0].trim() in [args.section.trim(), ("## " + args.section).trim()],
            after.exists(k,
              after[k].replace("\r\n", "\n").contains((repeats ? lines[1] : lines.join("\n")).trim())
              && (args.operation != "find_replace" || after[k] != before[k] ||
                args.find_text == args.content || !after[k].contains(args.find_text)))))
    - when: args.?workspace.orValue(null) == null
      otherwise: Leave out `workspace`, and name the project with `project` or `project_id`.
      kind: correct
      keys: *note
      conflict: *conflict
      expect: *edited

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
      failed: text.matches("^# [^\n]*Failed")

  create_memory_project: {kind: bulk}
  delete_project: {kind: bulk}

# A permalink does not start as its folder's name does, so no page has a `folder`.
scan:
  pages:
    - when: '!has(page.project)'
      tool: list_memory_projects
      arguments: '{"output_format": "json"}'
      next: >-
        data.result.projects.map(p,
          p.source == "local" && data.result.constrained_project in [null, p.name],
          {"project": p.name, "directory": "/", "number": 1})
    - when: has(page.project)
      tool: list_directory
      arguments: >-
        {"project": page.project, "dir_name": page.directory, "page": page.number,
          "page_size": 200, "output_format": "json"}
      items:
        - records: data.result.nodes
          when: record.type == "file" && record.permalink != null
          target: '{"key": record.permalink, "project": page.project, "project_id": null}'
      next: >-
        data.result.nodes.map(n, n.type == "directory",
          {"project": page.project, "directory": n.directory_path, "number": 1}) +
        (data.result.has_more ?
          [{"project": page.project, "directory": page.directory, "number": page.number + 1}] : [])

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
