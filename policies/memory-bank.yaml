# npm @allpepper/memory-bank-mcp: text files, grouped in projects.
# A file's key is "project/file".

# A read during a write can find the file empty.
isolation: serial

lookup:
  tool: memory_bank_read
  arguments: '{"projectName": target.project, "fileName": target.file}'
  # A missing file, or a missing project.
  absent: >-
    error && (data.name == "NotFoundError" ||
      data.error.startsWith("An unexpected error occurred: Error: ENOENT"))
  content: text
  # No tool deletes a file. U+FFFD may stand for bytes that are not text, which cannot be written.
  restore:
    - when: now == null && wanted != null && !wanted.contains("\ufffd")
      tool: memory_bank_write
      arguments: &wanted >-
        {"projectName": target.project, "fileName": target.file, "content": wanted}
    - when: now != null && wanted != null && !wanted.contains("\ufffd")
      tool: memory_bank_update
      arguments: *wanted
  empty: ""

tools:
  list_projects: {kind: read}
  list_project_files: {kind: read}
  memory_bank_read:
    kind: read
    items: '[{"key": args.projectName + "/" + args.fileName, "content": text}]'

  # On a file that exists the server reports success and does nothing.
  memory_bank_write: &write
    kind: create
    keys: >-
      [{"key": args.projectName + "/" + args.fileName,
        "project": args.projectName, "file": args.fileName}]
    # Half of a surrogate pair is stored as U+FFFD.
    expect: >-
      after.exists(k, after[k] == args.content ||
        after[k] == substitute(args.content, r"\p{Cs}", "\ufffd"))

  memory_bank_update:
    <<: *write
    kind: correct
    merge: {text: content}

# The server has no tool that deletes a file.
probe:
  create:
    tool: memory_bank_write
    arguments: &file '{"projectName": "coherence-probe", "fileName": name, "content": value}'
  read:
    tool: memory_bank_read
    arguments: '{"projectName": "coherence-probe", "fileName": name}'
    value: text
  correct: {tool: memory_bank_update, arguments: *file}
