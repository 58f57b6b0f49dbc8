# PyPI chroma-mcp: documents in the collections of a Chroma database.
# A document's key is "collection/id". Its content is its text and its metadata, not its embedding.

# It runs one call at a time anyway.
isolation: serial

lookup:
  tool: chroma_get_documents
  arguments: '{"collection_name": named.collection[0], "ids": named.id}'
  per: collection
  by: [id]
  absent: &missing 'error && text.matches(r"Collection \[[^\]]*\] does not exist$")'
  records: &records >-
    lists.range(size(data.ids)).map(i,
      {"id": data.ids[i], "document": data.documents[i], "metadata": data.metadatas[i]})
  content: &content '{"document": record.document, "metadata": record.metadata}'
  # An update keeps the metadata that it does not name, and removes what it sets to null. A new
  # text gets a new embedding, so a text that is the same is not sent.
  restore:
    - when: now == null && wanted != null && wanted.document != null
      tool: chroma_add_documents
      arguments: >-
        {"collection_name": target.collection, "ids": [target.id], "documents": [wanted.document],
          ?"metadatas": wanted.metadata == null ? optional.none() : optional.of([wanted.metadata])}
    - when: now != null && wanted != null && now.document != wanted.document
      tool: chroma_update_documents
      arguments: >-
        {"collection_name": target.collection, "ids": [target.id], "documents": [wanted.document]}
    - when: now != null && wanted != null && wanted.metadata != null && now.metadata != wanted.metadata
      tool: chroma_update_documents
      arguments: >-
        {"collection_name": target.collection, "ids": [target.id], "metadatas": [wanted.metadata]}
    - when: >-
        now != null && wanted != null && now.metadata != null &&
        now.metadata.exists(f, wanted.metadata == null || !(f in wanted.metadata))
      tool: chroma_update_documents
      arguments: >-
        {"collection_name": target.collection, "ids": [target.id], "metadatas": [parse("{" +
          now.metadata.map(f, wanted.metadata == null || !(f in wanted.metadata),
            strings.quote(f) + ": null").join(",") + "}")]}
    - when: now != null && wanted == null
      tool: chroma_delete_documents
      arguments: '{"collection_name": target.collection, "ids": [target.id]}'

tools:
  chroma_list_collections: {kind: read}
  chroma_peek_collection: {kind: read}
  chroma_get_collection_info: {kind: read}
  chroma_get_collection_count: {kind: read}

  chroma_get_documents:
    - &part  # Without its text or its metadata, a document earns no revision. With embeddings the
      # result is no JSON.
      when: >-
        has(args.include) &&
        (without(["documents", "metadatas"], args.include) != [] || "embeddings" in args.include)
      kind: read
    - kind: read
      items: >-
        lists.range(size(data.ids)).map(i, {"key": args.collection_name + "/" + data.ids[i],
          "content": {"document": data.documents[i], "metadata": data.metadatas[i]}})

  chroma_query_documents:
    - *part
    - kind: read
      items: >-
        lists.range(size(data.ids)).map(q, lists.range(size(data.ids[q])).map(i,
          {"key": args.collection_name + "/" + data.ids[q][i],
            "content": {"document": data.documents[q][i], "metadata": data.metadatas[q][i]}})
        ).flatten().distinct()

  # It makes the collection if there is none.
  chroma_add_documents:
    kind: create
    keys: &documents >-
      args.ids.map(id,
        {"key": args.collection_name + "/" + id, "collection": args.collection_name, "id": id})
    combine:
      batch: ids
      beside: [documents, metadatas]
      says: >-
        "Successfully added " + string(size(args.ids)) + " documents to collection " +
          args.collection_name + ", result is None"
    expect: &stored >-
      lists.range(size(args.ids)).all(i, cel.bind(k, args.collection_name + "/" + args.ids[i],
        k in after &&
        (args.?documents.orValue(null) == null || after[k].document == args.documents[i]) &&
        (args.?metadatas.orValue(null) == null || args.metadatas[i].all(f, args.metadatas[i][f] ==
          (after[k].metadata == null ? null : after[k].metadata[?f].orValue(null))))))

  # The server skips an id that it does not have, and still reports success.
  chroma_update_documents:
    - when: args.?embeddings.orValue(null) != null  # No read shows one, so nothing can be expected.
      kind: correct
      keys: *documents
    - &update
      when: size(args.ids) == 1 && args.?metadatas.orValue(null) == null
      kind: correct
      keys: *documents
      merge: {text: documents, field: document}
      combine:
        batch: ids
        beside: [documents, metadatas]
        says: >-
          "Successfully processed update request for " + string(size(args.ids)) +
            " documents in collection '" + args.collection_name +
            "'. Note: Non-existent IDs are ignored by ChromaDB."
      expect: *stored
    - {<<: *update, when: null, merge: null}

  chroma_delete_documents:
    kind: correct
    keys: *documents
    combine:
      batch: ids
      says: >-
        "Successfully deleted " + string(size(args.ids)) + " documents from collection '" +
          args.collection_name + "'. Note: Non-existent IDs are ignored by ChromaDB."
    expect: size(after) == 0

  chroma_create_collection: {kind: append}  # The server refuses a name that exists.
  chroma_fork_collection: {kind: bulk}
  chroma_modify_collection: {kind: bulk}
  chroma_delete_collection: {kind: bulk}

scan:
  pages:
    - when: '!has(page.collection)'
      tool: chroma_list_collections
      next: >-
        text.split("\n").map(name, name != "__NO_COLLECTIONS_FOUND__",
          {"folder": name + "/", "collection": name, "offset": 0})
    - when: has(page.collection)
      tool: chroma_get_documents
      arguments: '{"collection_name": page.collection, "limit": 200, "offset": page.offset}'
      absent: *missing
      items:
        - records: *records
          target: '{"key": page.folder + record.id, "collection": page.collection, "id": record.id}'
          content: *content
      next: >-
        size(data.ids) < 200 ? [] :
          [{"folder": page.folder, "collection": page.collection, "offset": page.offset + 200}]
  locate: '{"key": key, "collection": key.split("/", 2)[0], "id": key.split("/", 2)[1]}'

# The probe leaves its collection, empty.
probe:
  create:
    tool: chroma_add_documents
    arguments: &scratch '{"collection_name": "coherence-probe", "ids": [name], "documents": [value]}'
  read:
    tool: chroma_get_documents
    arguments: &named '{"collection_name": "coherence-probe", "ids": [name]}'
    value: data.documents[0]
  correct: {tool: chroma_update_documents, arguments: *scratch}
  remove: {tool: chroma_delete_documents, arguments: *named}
