# npm mcp-memory-libsql: a knowledge graph in a libSQL database.
# An entity's key is its name. A relation is an item of its own: "from -[type]-> to".
# Where a name or a type holds those marks itself, `escape` keeps the keys apart.
# The server tidies all that it stores: it drops invisible characters, joiners among them, makes
# two of three or more newlines, and trims.

# It has one connection, on which overlapping transactions fail.
isolation: serial

# No tool reads by name, so this searches. A full page of 50 does not prove a name absent.
lookup:
  name: entity
  tool: search_nodes
  arguments: '{"query": target.?name.orValue(key), "limit": 50}'
  absent: >-
    size(data.entities) < 50 && !data.entities.exists(e, e.name == target.?name.orValue(key))
  content: data.entities.filter(e, e.name == target.?name.orValue(key))[0]
  sets: [observations]
  restore:
    - when: wanted != null
      tool: create_entities
      arguments: '{"entities": [wanted]}'
    - when: wanted == null && now != null
      tool: delete_entity
      arguments: '{"name": now.name}'

tools:
  read_graph: &read
    kind: read
    items: >-
      data.entities.map(e, {"key": escape(e.name, " -["), "content": e}) +
      data.relations.map(r, {"content": r,
        "key": escape(r.from, " -[") + " -[" + escape(r.relationType, "]->") + "]-> " + r.to})
  search_nodes: *read

  # It replaces all observations of a name that exists. So a name that it would tidy could replace
  # an entity that was never looked up.
  create_entities:
    when: >-
      args.entities.all(e, size(e.name) <= 128 &&
        e.name == substitute(e.name, r"[^\pL\pM\pN\pP\pS ]", "").trim())
    otherwise: >-
      An entity's name may have 128 characters at most, all of them visible, and no space at
      either end. The store would change any other name, and might replace another entity.
    kind: upsert
    keys: 'args.entities.map(e, {"key": escape(e.name, " -["), "name": e.name})'
    combine:
      batch: entities
      says: >-
        "Successfully processed " + string(size(args.entities)) +
          " entities (created new or updated existing)"
    # Both sides are tidied, as the server may know characters that the gateway does not. Of two
    # entities with one name the last counts.
    expect: >-
      args.entities.all(e, cel.bind(k, escape(e.name, " -["), k in after && (
        after[k].entityType == e.entityType && after[k].observations == e.observations ||
        args.entities.filter(other, other.name == e.name).reverse()[0] != e ||
        size([after[k], e].map(side, ([side.entityType] + side.observations).map(each, substitute(
          substitute(each, r"[^\pL\pM\pN\pP\pS\pZ\n\t]", ""), "\n{3,}", "\n\n").trim()))
          .distinct()) == 1)))

  # The server would store a relation twice.
  create_relations:
    kind: create
    keys: >-
      args.relations.map(r, cel.bind(p, [r.source, r.type, r.target].map(each,
          substitute(substitute(each, r"[^\PC\n\t]", ""), "\n{3,}", "\n\n").trim()),
        {"key": escape(p[0], " -[") + " -[" + escape(p[1], "]->") + "]-> " + p[2],
          "relation": {"from": p[0], "to": p[2], "relationType": p[1]}}))
    lookup: &relation
      name: relation
      tool: search_nodes
      arguments: '{"query": target.relation.from, "limit": 50}'
      absent: >-
        !(target.relation in data.relations) &&
        (size(data.entities) < 50 || data.entities.exists(e, e.name == target.relation.from))
      content: data.relations.filter(r, r == target.relation)[0]
      restore:
        - when: now == null && wanted != null
          tool: create_relations
          arguments: >-
            {"relations": [{"source": wanted.from, "target": wanted.to,
              "type": wanted.relationType}]}
        - when: now != null && wanted == null
          tool: delete_relation
          arguments: '{"source": now.from, "target": now.to, "type": now.relationType}'
    merge: {batch: relations}
    combine:
      batch: relations
      says: '"Created " + string(size(args.relations)) + " relations"'
    expect: size(after) == size(args.relations)

  delete_relation:
    kind: correct
    keys: >-
      [{"key": escape(args.source, " -[") + " -[" + escape(args.type, "]->") + "]-> " + args.target,
        "relation": {"from": args.source, "to": args.target, "relationType": args.type}}]
    lookup: *relation
    expect: size(after) == 0

  delete_entity:
    kind: correct
    keys: '[{"key": escape(args.name, " -["), "name": args.name}]'
    cascades: true
    takes:
      lookup: *relation
      records: data.relations
      linked: [from, to]
      target: >-
        {"relation": record, "key": escape(record.from, " -[") + " -[" +
          escape(record.relationType, "]->") + "]-> " + record.to}
    expect: '!(escape(args.name, " -[") in after)'

probe:
  create: &write
    tool: create_entities
    arguments: '{"entities": [{"name": name, "entityType": "probe", "observations": [value]}]}'
  read: {tool: search_nodes, arguments: '{"query": name}', value: text}
  correct: *write
  remove: {tool: delete_entity, arguments: '{"name": name}'}
