-- Reads that must see one moment, or that would otherwise take many round trips.

local queries = {}

function queries.read()
  local found = {}
  for i, run in ipairs(request.runs) do
    local id, position = run[1], run[2]
    local row = call('HGET', prefix .. 'runs', id)
    found[i] = row and {
      row, call('LRANGE', prefix .. 'journal:' .. id, position, -1), call('LRANGE', prefix .. 'mail:' .. id, 0, -1)
    }
  end
  return found
end

-- Merges the indexes that match. Once the page is full, an index is asked only for runs that would get on it.
function queries.list_runs()
  local page, count, newest, oldest = {}, request.count, request.newest, '-inf'
  for _, workflow in ipairs(request.workflows or call('SMEMBERS', prefix .. 'workflows')) do
    for _, status in ipairs(request.statuses) do
      local key = index_key(status, workflow)
      local found = call('ZRANGE', key, newest, oldest, 'BYSCORE', 'REV', 'LIMIT', 0, count, 'WITHSCORES')
      for i = 1, #found, 2 do page[#page + 1] = {found[i], tonumber(found[i + 1])} end
      if #found > 0 then table.sort(page, function(a, b) return a[2] > b[2] end) end
      for i = #page, count + 1, -1 do page[i] = nil end
      if #page == count then oldest = page[#page][2] end
    end
  end
  for i, run in ipairs(page) do page[i] = call('HGET', prefix .. 'runs', run[1]) end
  return page
end

function queries.counts()
  local found = {}
  for _, workflow in ipairs(call('SMEMBERS', prefix .. 'workflows')) do
    for _, status in ipairs(request.statuses) do
      local count = call('ZCARD', index_key(status, workflow))
      if count > 0 then found[#found + 1] = {workflow, status, count} end
    end
  end
  return found
end

function queries.holders()
  local found = {}
  for i, key in ipairs(request.keys) do found[i] = call('HKEYS', prefix .. 'held:' .. key) end
  return found
end

function queries.workers()
  return list_workers()
end

return queries[request.action]()
