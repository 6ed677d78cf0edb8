select o.id, t.name, o.cups, o.dt from raw.orders o join {{ ref('teas') }} t on o.tea = t.id
