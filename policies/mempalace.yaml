# PyPI mempalace: texts, called drawers, in wings and rooms; and a graph of dated facts.
# A drawer's key is its id. A fact that still holds is an item too: "subject -[predicate]-> object",
# spelled as the server compares them. The server reports most failures as a success with `error`.

# A long drawer is several rows, which are not changed in one step.
isolation: serial

lookup:
  name: drawer
  tool: mempalace_get_drawer
  arguments: '{"drawer_id": key}'
  absent: >-
    data.?error.orValue("") in
      ["Drawer not found: " + key, "Chroma database missing", "No palace found"]
  content: '{"content": data.content, "wing": data.wing, "room": data.room}'
  keeps: '{?"added_by": data.metadata.?added_by}'
  # A new drawer's id is a hash of its wing, room and text. So one that was mined, or changed since
  # it was added, cannot be made again under the id that it had.
  restore:
    - when: now != null && wanted != null
      tool: mempalace_update_drawer
      arguments: >-
        {"drawer_id": key, "content": wanted.content, "wing": wanted.wing, "room": wanted.room}
    - when: >-
        now == null && wanted != null && key.endsWith(sha256([wanted.wing, wanted.room,
          wanted.content].map(p, string(size(p)) + ":" + p).join("")).substring(0, 24))
      tool: mempalace_add_drawer
      arguments: >-
        {"content": wanted.content, "wing": wanted.wing, "room": wanted.room,
          ?"added_by": target.?added_by}
    - when: now != null && wanted == null
      tool: mempalace_delete_drawer
      arguments: '{"drawer_id": key}'

tools:
  mempalace_get_drawer:
    kind: read
    items: >-
      [{"key": data.drawer_id,
        "content": {"content": data.content, "wing": data.wing, "room": data.room}}]
    failed: &failed has(data.error)
  mempalace_get_drawers:
    kind: read
    items: >-
      data.results.map(d, !has(d.error),
        {"key": d.drawer_id, "content": {"content": d.content, "wing": d.wing, "room": d.room}})
    failed: *failed

  mempalace_status: {kind: read}
  mempalace_list_wings: {kind: read}
  mempalace_list_rooms: {kind: read}
  mempalace_list_drawers: {kind: read}
  mempalace_get_taxonomy: {kind: read}
  mempalace_get_aaak_spec: {kind: read}
  mempalace_search: {kind: read}
  mempalace_check_duplicate: {kind: read}
  mempalace_diary_read: {kind: read}
  mempalace_kg_timeline: {kind: read}
  mempalace_kg_stats: {kind: read}
  mempalace_traverse: {kind: read}
  mempalace_graph_stats: {kind: read}
  mempalace_find_tunnels: {kind: read}
  mempalace_follow_tunnels: {kind: read}
  mempalace_list_tunnels: {kind: read}
  mempalace_list_hallways: {kind: read}

  # The server trims these control characters off a name, which `trim` does not.
  mempalace_add_drawer:
    when: '!(args.wing + args.room).matches(r"[\x1c-\x1f]")'
    otherwise: &control Leave the control characters out of the names.
    kind: append
    keys: >-
      cel.bind(p, [args.wing.trim(), args.room.trim(), substitute(args.content, r"\p{Cs}", "\ufffd")],
        ["drawer_" + p[0] + "_" + p[1] + "_" +
          sha256(p.map(each, string(size(each)) + ":" + each).join("")).substring(0, 24)])
    created: '[data.drawer_id]'
    failed: *failed
    refuse: &changed
      - when: >-
          before.exists(k, !k.endsWith(sha256([before[k].wing, before[k].room, before[k].content]
            .map(p, string(size(p)) + ":" + p).join("")).substring(0, 24)))
        because: >-
          This very text was filed here before, and its drawer has been changed since. The store
          would drop the text, or hide the change behind it. Read that drawer, and update it.
    expect: after.exists(k, after[k].content == substitute(args.content, r"\p{Cs}", "\ufffd"))

  # It skips a text that resembles a stored one, and goes on past an item that it refuses.
  mempalace_checkpoint:
    when: '!args.items.exists(i, (i.wing + i.room).matches(r"[\x1c-\x1f]"))'
    otherwise: *control
    kind: append
    keys: >-
      args.items.map(i,
        cel.bind(p, [i.wing.trim(), i.room.trim(), substitute(i.content, r"\p{Cs}", "\ufffd")],
          "drawer_" + p[0] + "_" + p[1] + "_" +
            sha256(p.map(each, string(size(each)) + ":" + each).join("")).substring(0, 24)))
    created: >-
      has(data.diary) && has(data.diary.entry_id) ? [{"key": data.diary.entry_id, "new": true}] : []
    failed: *failed
    refuse: *changed
    expect: data.errors == [] && data.added.all(a, a.drawer_id in after)

  mempalace_diary_write:
    kind: create
    created: '[{"key": data.entry_id, "new": true}]'
    failed: *failed

  mempalace_update_drawer:
    - &update
      when: >-
        !args.drawer_id.matches("_chunk_[0-9]{6}$") &&
        has(args.content) && !has(args.wing) && !has(args.room)
      otherwise: &chunk >-
        That id names one chunk of a long drawer. Leave `_chunk_` and its number off the id, and
        read and change the whole drawer.
      kind: correct
      keys: '[args.drawer_id]'
      failed: *failed
      merge: {text: content, field: content}
      expect: >-
        cel.bind(d, after[args.drawer_id],
          d.content == substitute(args.?content.orValue(d.content), r"\p{Cs}", "\ufffd") &&
          d.wing == args.?wing.orValue(d.wing).trim() && d.room == args.?room.orValue(d.room).trim())
    - <<: *update
      when: &whole '!args.drawer_id.matches("_chunk_[0-9]{6}$")'
      merge: null

  mempalace_delete_drawer:
    when: *whole
    otherwise: *chunk
    kind: correct
    keys: '[args.drawer_id]'
    failed: *failed
    expect: size(after) == 0

  mempalace_delete_drawers:
    when: '!args.drawer_ids.exists(id, id.matches("_chunk_[0-9]{6}$"))'
    otherwise: *chunk
    kind: correct
    keys: args.drawer_ids
    failed: *failed
    expect: size(after) == 0

  mempalace_kg_query:
    kind: read
    items: >-
      data.facts.map(f, f.current,
        cel.bind(w, [f.subject, f.object].map(n, lower(n).replace(" ", "_").replace("'", "")),
          cel.bind(k, w[0] + " -[" + f.predicate + "]-> " + w[1],
            {"key": k, "content": {"fact": k, "valid_from": f.valid_from}})))
    failed: *failed

  mempalace_kg_add:
    - when: args.?valid_to.orValue("") != ""  # A fact that has ended is no item.
      kind: append
      failed: *failed
    - when: &printable '!args.exists(a, string(args[a]).matches(r"[\x1c-\x1f]"))'
      otherwise: *control
      kind: append
      keys: &fact >-
        cel.bind(w, [args.subject, args.predicate, args.object].map(n,
            lower(n.trim()).replace(" ", "_")),
          [{"key": w[0].replace("'", "") + " -[" + w[1] + "]-> " + w[2].replace("'", ""),
            "subject": args.subject.trim(), "predicate": w[1], "object": args.object}])
      # For a subject that it does not know, the server answers with the facts of a similar one.
      lookup: &facts
        name: fact
        tool: mempalace_kg_query
        arguments: '{"entity": target.subject, "direction": "outgoing"}'
        absent: >-
          !data.facts.exists(f, f.current && f.subject == target.subject && key.endsWith(
            " -[" + f.predicate + "]-> " + lower(f.object).replace(" ", "_").replace("'", "")))
        content: >-
          {"fact": key, "valid_from": data.facts.filter(f, f.current && key.endsWith(" -[" +
            f.predicate + "]-> " + lower(f.object).replace(" ", "_").replace("'", "")))[0].valid_from}
        restore:
          # It ends as it began. By default it would stay active until the end of the day.
          - when: now != null
            tool: mempalace_kg_invalidate
            arguments: >-
              {"subject": target.subject, "predicate": target.predicate, "object": target.object,
                "ended": now.valid_from == null ? "1970-01-01" :
                  now.valid_from + (now.valid_from.contains("T") ? "" : "T00:00:00Z")}
          - when: wanted != null
            tool: mempalace_kg_add
            arguments: >-
              {"subject": target.subject, "predicate": target.predicate, "object": target.object,
                ?"valid_from": wanted.valid_from == null ? optional.none() : wanted.?valid_from}
      failed: *failed
      expect: size(after) == 1

  mempalace_kg_invalidate:
    when: *printable
    otherwise: *control
    kind: correct
    keys: *fact
    lookup: *facts
    failed: *failed
    expect: size(after) == 0

  mempalace_kg_supersede:
    when: *printable
    otherwise: *control
    kind: upsert
    keys: >-
      [args.old_object, args.new_object].map(object,
        cel.bind(w, [args.subject, args.predicate, object].map(n, lower(n.trim()).replace(" ", "_")),
          {"key": w[0].replace("'", "") + " -[" + w[1] + "]-> " + w[2].replace("'", ""),
            "subject": args.subject.trim(), "predicate": w[1], "object": object}))
    lookup: *facts
    failed: *failed
    refuse:
      - when: >-
          !before.exists(k, k.endsWith(
            "]-> " + lower(args.old_object.trim()).replace(" ", "_").replace("'", "")))
        because: >-
          The fact to replace does not hold, and the store would add the new one beside whatever
          does. Query the subject, and replace the fact that it has.
    expect: >-
      size(after) == 1 && after.exists(k, k.endsWith(
        "]-> " + lower(args.new_object.trim()).replace(" ", "_").replace("'", "")))

  # No tool reads a tunnel or a hallway by its id.
  mempalace_create_tunnel: {kind: append, failed: *failed}
  mempalace_delete_tunnel: &bulk {kind: bulk, failed: *failed}
  mempalace_delete_hallway: *bulk

  # These change drawers that their arguments do not name, or read the server's own disk.
  mempalace_mine: *bulk
  mempalace_sync: *bulk
  mempalace_delete_by_source:
    - when: args.?dry_run.orValue(true)
      kind: read
    - *bulk

  # Agents' messages to each other, which only grow and lie apart from the palace; and settings.
  mempalace_event_append: &other {kind: unguarded, optional: true}
  mempalace_event_ack: *other
  mempalace_event_list: *other
  mempalace_event_wait: *other
  mempalace_task_create: *other
  mempalace_artifact_put: *other
  mempalace_artifact_get: *other
  mempalace_patch_submit: *other
  mempalace_mesh_peers: *other
  mempalace_hook_settings: *other
  mempalace_memories_filed_away: *other
  mempalace_reconnect: *other

scan:
  pages:
    - when: '!has(page.drawers)'
      tool: mempalace_kg_timeline
      arguments: '{"limit": 100, "offset": page.?facts.orValue(0)}'
      items:
        - lookup: fact
          records: >-
            data.timeline.map(f, f.current,
              cel.bind(w, [f.subject, f.object].map(n, lower(n).replace(" ", "_").replace("'", "")),
                {"fact": f, "key": w[0] + " -[" + f.predicate + "]-> " + w[1]}))
          target: >-
            {"key": record.key, "subject": record.fact.subject,
              "predicate": record.fact.predicate, "object": record.fact.object}
          content: '{"fact": record.key, "valid_from": record.fact.valid_from}'
      next: '[{"drawers": 0}] + (data.count < 100 ? [] : [{"facts": data.offset + 100}])'
    - when: has(page.drawers)
      tool: mempalace_list_drawers
      arguments: '{"limit": 100, "offset": page.drawers}'
      absent: data.?error.orValue("") in ["Chroma database missing", "No palace found"]
      items:  # A listing has the first 200 characters of each.
        - records: data.drawers
          when: size(record.content_preview) <= 200
          target: &drawer '{"key": record.drawer_id, ?"added_by": record.metadata.?added_by}'
          content: '{"content": record.content_preview, "wing": record.wing, "room": record.room}'
        - records: data.drawers
          when: size(record.content_preview) > 200
          target: *drawer
      next: 'data.count < 100 ? [] : [{"drawers": data.offset + 100}]'
  locate: '{"key": key}'

probe:
  create:
    tool: mempalace_add_drawer
    arguments: '{"wing": "coherence-probe", "room": name, "content": value}'
  read: {tool: mempalace_get_drawer, arguments: '{"drawer_id": key}', value: data.content}
  correct: {tool: mempalace_update_drawer, arguments: '{"drawer_id": key, "content": value}'}
  remove: {tool: mempalace_delete_drawer, arguments: '{"drawer_id": key}'}
