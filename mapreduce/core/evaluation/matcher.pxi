# The backtracking matcher. core/patterns.py describes its steps.
#
# It has a fixed stack and a budget of work. A search that exhausts either is left to `re`, which has no such
# bounds and can be interrupted.

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint8_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport equal, span_of
from mapreduce.core.inline.python cimport PyObject
from mapreduce.core.leaves.evaluator cimport Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport (  # in characters.pxi
    after_character, before_character, find_part, is_ascii,
)
from mapreduce.core.leaves.evaluator cimport CharacterClass  # in classes.pxi
from mapreduce.core.leaves.evaluator cimport span_in  # in values.pxi

from time import thread_time
from weakref import ref

from mapreduce.core import patterns


cdef enum StepKind:
    TAKE_TEXT, TAKE_RUN, TAKE_LAZILY, CHOOSE, GO_TO, MARK, UNDONE_MARK
    AT_START, AT_LINE_START, AT_END, AT_LAST_LINE_END, AT_LINE_END, AT_BOUNDARY
    LOOK_IF, LOOK_UNLESS, LOOK_FOUND, MATCH_DONE


cdef tuple STEP_KINDS = (  # in the same order
    "text", "run", "lazy", "choice", "jump", "mark", "undone_mark",
    "start", "line_start", "end", "last_line_end", "line_end", "boundary",
    "if", "unless", "found", "done",
)


cdef enum:
    MAX_CHOICES = 1024
    MAX_GROUPS = 100
    MAX_WORK = 1 << 28  # It takes about a second.
    RECENT_SLOTS = 61
    END_OF_TEXT = 256  # in a table of bytes
    NOWHERE = 0x7FFFFFFF  # as a position
    NO_MATCH = -2  # as the end of a match


cdef struct Step:
    StepKind kind
    uint32_t least, most, mark
    bint gives_back[2]  # in any text, and in one of ASCII
    Span text  # For a run, it is the only character that is no member, if there is such a one.
    const uint8_t* can_start
    PyObject* members
    Step* other


cdef struct Choice:  # a step to come back to
    Step* step
    uint32_t at  # or for a mark, where it was before
    uint32_t floor  # how far a run can give back


cdef struct Search:  # the state of one operation on one text
    Span text
    bint is_ascii
    size_t least_end  # A match that ends earlier does not count.
    size_t start  # where the next search begins
    int64_t work_left  # It is negative once the search is left to `re`.
    uint32_t marks[2 * MAX_GROUPS]  # where each group of the last match begins and ends
    Choice choices[MAX_CHOICES]


@cython.final
cdef class Matcher:
    """The translation of one pattern. It has no steps if the pattern is left to `re`."""

    cdef PyObject* pattern  # It is NULL once that is gone.
    cdef object watch  # a weak reference to the pattern
    cdef object key  # in MATCHERS
    cdef list parts  # the objects that the steps point into
    cdef vector[Step] steps
    cdef vector[Span] names  # of the groups
    cdef Span required
    cdef Step* opening  # the first step that is no mark
    cdef bint is_one_run  # A match is any run of a class, with nothing more to it.

    def __cinit__(self, pattern):
        self.pattern, self.key, self.watch = <PyObject*>pattern, id(pattern), ref(pattern, self.forget)
        translation = patterns.translate(pattern)
        if translation is None or pattern.groups >= MAX_GROUPS:
            return
        self.parts, self.required = [translation], span_of(translation.required)
        for name in translation.names:
            self.names.push_back(span_of(name))
        self.steps.resize(len(translation.steps))
        classes = {}
        for index, source in enumerate(translation.steps):
            self.load(source, index, classes)
        self.parts.append(classes)
        cdef Step* step = self.steps.data()
        if self.steps.size() == 2 and not pattern.groups:
            self.is_one_run = step.kind == TAKE_RUN and step.least == 1
        while step.kind == MARK:
            step += 1
        self.opening = step

    cdef int load(self, source, Py_ssize_t index, dict classes) except -1:
        cdef Step* step = &self.steps[index]
        step.kind = <StepKind><int>STEP_KINDS.index(source.kind)
        step.least, step.most = source.least, source.most
        step.gives_back[0], step.gives_back[1] = source.gives_back, source.gives_back_ascii
        step.mark, step.other = source.mark, &self.steps.at(index + source.offset)
        step.text, step.can_start = span_of(source.text), span_of(source.can_start).data
        if step.mark >= 2 * self.names.size() or len(source.can_start) <= END_OF_TEXT:
            raise ValueError("a step of a pattern is malformed")
        if source.members:
            if source.members not in classes:
                classes[source.members] = CharacterClass(source.members.matches)
            members = classes[source.members]
            step.members, step.text = <PyObject*>members, span_of(source.members.all_but)
        return 0

    def forget(self, _):
        self.pattern = NULL
        self.watch = None
        MATCHERS.pop(self.key, None)

    cdef inline void begin(self, Search* search, Value* text) noexcept:
        """Prepare to look for matches in a text."""
        search.text, search.is_ascii, search.start, search.least_end = span_in(text), is_ascii(text), 0, 0
        search.work_left = min((text.size + 256) * (self.steps.size() + 64), <size_t>MAX_WORK)

    cdef inline int match_at(self, Search* search, size_t at) except -1:
        """Return whether a match begins at this byte, and mark its groups."""
        cdef size_t mark
        for mark in range(2, 2 * self.names.size()):
            search.marks[mark] = NOWHERE
        cdef Py_ssize_t end = take_steps(search, self.steps.data(), at, search.choices)
        search.marks[0], search.marks[1] = at, end
        return end != NO_MATCH and search.work_left >= 0

    cdef inline int find_next(self, Search* search) except -1:
        """Return whether there is another match, and mark its groups."""
        if not self.is_one_run:
            return self.find_by_steps(search)
        cdef Span text = search.text
        cdef Step* run = self.opening
        cdef size_t end, at = search.start
        while True:
            at = next_start(run, text, at)
            if at >= text.size:
                return False
            end = (<CharacterClass>run.members).skip(text, at, run.most)
            if end > at:
                search.marks[0], search.marks[1], search.start = at, end, end
                return True
            at += 1

    cdef int find_by_steps(self, Search* search) except -1:
        cdef Span text = search.text
        cdef Step* opening = self.opening
        cdef Py_ssize_t at = search.start
        if self.required.size and opening.kind != TAKE_TEXT and opening.kind != AT_START:
            if find_part(text, self.required, at) < 0:
                return False
        while at <= <Py_ssize_t>text.size and search.work_left >= 0:
            if opening.kind == TAKE_TEXT:
                at = find_part(text, Span(opening.text.data, 1), at)
            elif opening.kind != AT_START:
                at = next_start(opening, text, at)
            if at < 0:
                break
            if self.match_at(search, at):
                search.start = search.marks[1]
                search.least_end = search.start + (search.start == at)  # An empty match is found only once.
                return True
            if opening.kind == AT_START:
                break
            if opening.kind == TAKE_RUN and opening.most > text.size:
                # From any later start in the same run, the rest would be tried where it has just failed.
                at = max(at + 1, end_of_run(opening, text, at))
            else:
                at += 1
        return False


cdef dict MATCHERS = {}  # by the identity of their patterns, for as long as those last
cdef list RECENT_MATCHERS = [None] * RECENT_SLOTS  # by their patterns' addresses, which is quicker
cdef double seconds_translating = 0


cdef inline PyObject* matcher_of(pattern) except NULL:
    """Return a pattern's matcher, which lasts as long as the pattern."""
    cdef size_t slot = <size_t><PyObject*>pattern % RECENT_SLOTS
    cdef Matcher matcher = <Matcher>RECENT_MATCHERS[slot]
    if matcher is None or matcher.pattern != <PyObject*>pattern:
        matcher = RECENT_MATCHERS[slot] = MATCHERS.get(id(pattern)) or new_matcher(pattern)
    return <PyObject*>matcher


cdef Matcher new_matcher(pattern):
    global seconds_translating
    began = thread_time()
    matcher = Matcher(pattern)
    seconds_translating += thread_time() - began
    return MATCHERS.setdefault(id(pattern), matcher)  # Another thread may have made one, and be using it.


def translating_s():
    """Return the processor time that has gone into translating patterns."""
    return seconds_translating


cdef inline bint can_start(Step* step, Span text, size_t at) noexcept:
    return step.can_start[text.data[at]] if at < text.size else step.can_start[END_OF_TEXT]


cdef inline size_t next_start(Step* step, Span text, size_t at) noexcept:
    """Return the first byte from `at` on at which a step could succeed, or the text's size."""
    while at < text.size and not step.can_start[text.data[at]]:
        at += 1
    return at


cdef inline Py_ssize_t end_of_run(Step* run, Span text, size_t at) except -1:
    if not run.text.size or run.most < text.size:
        return (<CharacterClass>run.members).skip(text, at, run.most)
    cdef Py_ssize_t end = find_part(text, Span(run.text.data, 1), at)
    return text.size if end < 0 else end


cdef inline size_t after_characters(Search* search, size_t at, size_t count) noexcept:
    """Return where so many characters end. That is past the text's end if it has too few."""
    if search.is_ascii:
        return at + count
    while count and at <= search.text.size:
        at, count = after_character(search.text, at), count - 1
    return at


cdef inline bint has_text_at(Span text, size_t at, Span part) noexcept:
    if part.size > text.size - at or text.data[at] != part.data[0]:
        return False
    return part.size == 1 or equal(Span(text.data + at, part.size), part)


cdef inline int is_at(Step* step, Span text, size_t at) except -1:
    """Return whether a position passes a step's test."""
    if step.kind == AT_BOUNDARY:
        if at and (<CharacterClass>step.members).has_at(text, before_character(text, at)):
            return not (<CharacterClass>step.members).has_at(text, at)
        return (<CharacterClass>step.members).has_at(text, at)
    if step.kind == AT_START or step.kind == AT_LINE_START:
        return at == 0 or (step.kind == AT_LINE_START and text.data[at - 1] == c"\n")
    if at == text.size:
        return True
    if step.kind == AT_END or text.data[at] != c"\n":
        return False
    return step.kind == AT_LINE_END or at + 1 == text.size


cdef int is_seen(Search* search, Step* look, size_t at, Choice* free_choices) except -1:
    """Return whether the steps of a lookaround match."""
    for _ in range(look.least):
        if not at:
            return False
        at = before_character(search.text, at)
    search.work_left -= look.least
    return take_steps(search, look + 1, at, free_choices) != NO_MATCH


cdef Py_ssize_t take_steps(Search* search, Step* step, size_t at, Choice* bottom) except -1:
    """Take the steps from this one on, and return where the match ends, or NO_MATCH.

    The choices that are still open are stacked from `bottom` up.
    """
    cdef Span text = search.text
    cdef Choice* top = bottom
    cdef size_t floor, start
    cdef bint is_passed
    while True:
        if top == search.choices + MAX_CHOICES:
            search.work_left = -1
            return NO_MATCH
        is_passed = True
        if step.kind == TAKE_TEXT:
            is_passed = has_text_at(text, at, step.text)
            at += step.text.size
        elif step.kind == TAKE_RUN:
            start, floor, at = at, after_characters(search, at, step.least), end_of_run(step, text, at)
            search.work_left -= at - start + step.least
            is_passed = at >= floor
            if step.gives_back[search.is_ascii] and at > floor:
                top[0] = Choice(step, at, floor)
                top += 1
        elif step.kind == MARK:
            search.marks[step.mark] = at
        elif step.kind == UNDONE_MARK:
            top[0] = Choice(step, search.marks[step.mark], 0)
            top += 1
            search.marks[step.mark] = at
        elif step.kind == CHOOSE:
            search.work_left -= 1
            if not can_start(step + 1, text, at):
                step = step.other
                continue
            if can_start(step.other, text, at):
                top[0] = Choice(step, at, 0)
                top += 1
        elif step.kind == GO_TO:
            is_passed = search.work_left >= 0
            step = step.other - 1
        elif step.kind == TAKE_LAZILY:
            start = at
            while not can_start(step + 1, text, at) and (<CharacterClass>step.members).has_at(text, at):
                at = at + 1 if search.is_ascii else after_character(text, at)
            search.work_left -= at - start
            if (<CharacterClass>step.members).has_at(text, at):
                top[0] = Choice(step, after_character(text, at), 0)
                top += 1
        elif step.kind == LOOK_IF or step.kind == LOOK_UNLESS:
            is_passed = is_seen(search, step, at, top) == (step.kind == LOOK_IF)
            step = step.other - 1
        elif step.kind == LOOK_FOUND:
            return at
        elif step.kind == MATCH_DONE:
            if at >= search.least_end:
                return at
            is_passed = False
        else:
            is_passed = is_at(step, text, at)
        step += 1
        while not is_passed:
            search.work_left -= 1
            if top == bottom or search.work_left < 0:
                return NO_MATCH
            top -= 1
            step, at, is_passed = top.step, top.at, True
            if step.kind == CHOOSE:
                step = step.other
            elif step.kind == UNDONE_MARK:
                search.marks[step.mark], is_passed = at, False
            elif step.kind == TAKE_RUN:
                step, at = step + 1, at - 1
                while at > top.floor and not step.can_start[text.data[at]]:
                    at -= 1
                if at > top.floor:
                    top.at = at
                    top += 1
