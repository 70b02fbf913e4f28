# Finds each late parcel, and refunds a tenth of the orders above 100. It needs no model.
steps:
  - {id: late, tool: list_orders, args: {status: late}}
  - id: each
    kind: loop
    over: ${late}
    steps:
      - {id: order, tool: get_order, args: {order_id: "${item}"}}
      - id: is_large
        kind: condition
        if: ${order.total} > 100
        then:
          - {id: tenth, tool: calculate, args: {expression: "${order.total} / 10"}}
          - {id: pay, tool: refund, args: {order_id: "${item}", amount: "${tenth}"}}
      - {id: parcel, tool: track, args: {tracking_code: "${order.tracking_code}"}}
