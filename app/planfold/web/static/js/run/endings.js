// A run or a step that declined, or needs input, goes by that name. It has not failed.

export const isHandedBack = (code) => code === "declined" || code === "needs_input";

export const stateOf = ({ status, stop_reason }) =>
  isHandedBack(stop_reason) ? stop_reason : status;
