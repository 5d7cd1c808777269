-- Refuses a script while an adoption is under way, so that none sees a part of it.

if adoption then return refuse('ADOPTING', adoption) end
