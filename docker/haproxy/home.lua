-- Gives haproxy.cfg the converter lua.home, from a namespace's hash to the name of its home.
--
-- The home is the server that consistent hashing would choose if every home were up. It depends
-- only on the ids and weights in replicas.cfg, so all balancers agree on it at all times. Persisted
-- tensors lie where this puts them, so the arithmetic must never change.

local POINTS_PER_WEIGHT, POINTS_PER_ID = 16, 4096
local MASK = 0xffffffff

-- Each home's points on a circle of 32-bit keys, in order.
local points = {}

-- Bob Jenkins's 32-bit integer hash, and then a multiplication by a prime.
local function mix(a)
    a = (a + 0x7ed55d16 + (a << 12)) & MASK
    a = a ~ 0xc761c23c ~ (a >> 19)
    a = (a + 0x165667b1 + (a << 5)) & MASK
    a = ((a + 0xd3a2646c) ~ (a << 9)) & MASK
    a = (a + 0xfd7046c5 + (a << 3)) & MASK
    a = a ~ 0xb55a4f09 ~ (a >> 16)
    return (a * 3221225473) & MASK
end

core.register_init(function()
    local last_home = tonumber(os.getenv("BALANCER_LAST_HOME") or MASK)

    assert(last_home, "BALANCER_LAST_HOME must be the id of a server")
    for name, server in pairs(core.backends.replicas.servers) do
        local stats = server:get_stats()

        if stats.sid <= last_home and stats.bck == 0 then
            for number = 0, stats.uweight * POINTS_PER_WEIGHT - 1 do
                local key = mix((stats.sid * POINTS_PER_ID + number) & MASK)

                points[#points + 1] = { key = key, name = name }
            end
        end
    end
    assert(#points > 0, "no server of the backend replicas can be a home")
    table.sort(points, function(a, b) return a.key < b.key end)
end)

-- Returns the name at the nearest point; of two as near, the one before.
core.register_converters("home", function(hash)
    local key = mix(math.tointeger(tonumber(hash)))
    local low, high = 1, #points + 1

    while low < high do
        local middle = (low + high) // 2

        if points[middle].key < key then
            low = middle + 1
        else
            high = middle
        end
    end

    local before, after = points[low - 1] or points[#points], points[low] or points[1]

    return ((key - before.key) & MASK <= (after.key - key) & MASK and before or after).name
end)
