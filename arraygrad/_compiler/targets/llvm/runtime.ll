; Runs a table of kernels, and shares the chunks of each among threads. All fields are i64.
;
; table:   kernel... 0
; kernel:  words, chunks, rows, rows per chunk, rows per tile, stage...
; stage:   function, iterations per row, pointer count, pointer...
; pointer: slot, then bytes: offset, per thread, per row of the tile's start, per chunk
;
; A slot is a position in a Python list of NumPy arrays, of which only the data pointer is read.
; Once the byte in slot STOP_SLOT is set, no further stage starts.
; The ticket holds the next chunk in bits 0-15, the end in bits 16-31 and the thread count above.

@ticket = global i64 0, align 128
@finished = global i64 0, align 128
@busy = global i64 0, align 128
@linger = global i64 0, align 8
@job_kernel = global ptr null, align 128
@job_items = global ptr null, align 8

declare i64 @llvm.smin.i64(i64, i64)
declare i32 @YIELD()
DECLARE_PAUSE

define internal i64 @field(ptr %record, i64 %position) alwaysinline nounwind {
  %at = getelementptr i64, ptr %record, i64 %position
  %value = load i64, ptr %at
  ret i64 %value
}

define ptr @data_of(ptr %items, i64 %slot) alwaysinline nounwind {
  %item_at = getelementptr ptr, ptr %items, i64 %slot
  %item = load ptr, ptr %item_at
  %data_at = getelementptr i8, ptr %item, i64 OBJECT_HEADER
  %data = load ptr, ptr %data_at
  ret ptr %data
}

define ptr @items_of(ptr %list) alwaysinline nounwind {
  %at = getelementptr i8, ptr %list, i64 LIST_ITEMS
  %items = load ptr, ptr %at
  ret ptr %items
}

define internal void @run_chunk(ptr %kernel, ptr %items, i64 %chunk, i64 %thread) nounwind {
entry:
  %pointers = alloca [MAX_POINTERS x ptr]
  %stop = call ptr @data_of(ptr %items, i64 STOP_SLOT)
  %words = call i64 @field(ptr %kernel, i64 0)
  %rows = call i64 @field(ptr %kernel, i64 2)
  %chunk_rows = call i64 @field(ptr %kernel, i64 3)
  %tile_rows = call i64 @field(ptr %kernel, i64 4)
  %stages = getelementptr i64, ptr %kernel, i64 5
  %stages_end = getelementptr i64, ptr %kernel, i64 %words
  %chunk_first = mul i64 %chunk, %chunk_rows
  %chunk_limit = add i64 %chunk_first, %chunk_rows
  %chunk_end = call i64 @llvm.smin.i64(i64 %chunk_limit, i64 %rows)
  br label %tile
tile:
  %first = phi i64 [%chunk_first, %entry], [%end, %tile_done]
  %limit = add i64 %first, %tile_rows
  %end = call i64 @llvm.smin.i64(i64 %limit, i64 %chunk_end)
  br label %stage
stage:
  %record = phi ptr [%stages, %tile], [%following, %launch]
  %count = call i64 @field(ptr %record, i64 2)
  %first_pointer = getelementptr i64, ptr %record, i64 3
  %flag = load atomic i8, ptr %stop monotonic, align 1
  %stopped = icmp ne i8 %flag, 0
  br i1 %stopped, label %done, label %pointer
pointer:
  %k = phi i64 [0, %stage], [%next_k, %pointer]
  %this = phi ptr [%first_pointer, %stage], [%following, %pointer]
  %slot = call i64 @field(ptr %this, i64 0)
  %offset = call i64 @field(ptr %this, i64 1)
  %per_thread = call i64 @field(ptr %this, i64 2)
  %per_row = call i64 @field(ptr %this, i64 3)
  %per_chunk = call i64 @field(ptr %this, i64 4)
  %for_thread = mul i64 %per_thread, %thread
  %for_row = mul i64 %per_row, %first
  %for_chunk = mul i64 %per_chunk, %chunk
  %sum1 = add i64 %offset, %for_thread
  %sum2 = add i64 %for_row, %for_chunk
  %bytes = add i64 %sum1, %sum2
  %data = call ptr @data_of(ptr %items, i64 %slot)
  %address = getelementptr i8, ptr %data, i64 %bytes
  %place = getelementptr ptr, ptr %pointers, i64 %k
  store ptr %address, ptr %place
  %following = getelementptr i64, ptr %this, i64 5
  %next_k = add i64 %k, 1
  %more_pointers = icmp slt i64 %next_k, %count
  br i1 %more_pointers, label %pointer, label %launch
launch:
  %function = load ptr, ptr %record
  %scale = call i64 @field(ptr %record, i64 1)
  %from = mul i64 %first, %scale
  %to = mul i64 %end, %scale
  call void %function(ptr %pointers, i64 %from, i64 %to)
  %more_stages = icmp ult ptr %following, %stages_end
  br i1 %more_stages, label %stage, label %tile_done
tile_done:
  %more_tiles = icmp slt i64 %end, %chunk_end
  br i1 %more_tiles, label %tile, label %done
done:
  ret void
}

; Runs one chunk of the shared job, if there is one. Even threads take from the front and odd ones
; from the back, so that a thread mostly finds the rows that it had last time in its cache.
define internal i1 @help(i64 %thread) nounwind {
entry:
  br label %look
look:
  %ticket = load atomic i64, ptr @ticket acquire, align 8
  %front = and i64 %ticket, 65535
  %shifted = lshr i64 %ticket, 16
  %end = and i64 %shifted, 65535
  %threads = lshr i64 %ticket, 32
  %left = icmp ult i64 %front, %end
  %wanted = icmp ult i64 %thread, %threads
  %open = and i1 %left, %wanted
  br i1 %open, label %claim, label %nothing
claim:
  %odd = trunc i64 %thread to i1
  %change = select i1 %odd, i64 -65536, i64 1
  %claimed = add i64 %ticket, %change
  %swap = cmpxchg ptr @ticket, i64 %ticket, i64 %claimed acq_rel acquire
  %won = extractvalue {i64, i1} %swap, 1
  br i1 %won, label %work, label %look
work:
  %back = sub i64 %end, 1
  %chunk = select i1 %odd, i64 %back, i64 %front
  %kernel = load ptr, ptr @job_kernel
  %items = load ptr, ptr @job_items
  call void @run_chunk(ptr %kernel, ptr %items, i64 %chunk, i64 %thread)
  %before = atomicrmw add ptr @finished, i64 1 release
  ret i1 true
nothing:
  ret i1 false
}

; Waits a moment, and now and then lets other threads have the core.
define internal void @relax(i64 %round) nounwind {
entry:
  PAUSE
  %phase = and i64 %round, 63
  %turn = icmp eq i64 %phase, 63
  br i1 %turn, label %yield, label %done
yield:
  %ignored = call i32 @YIELD()
  br label %done
done:
  ret void
}

; A worker's stay: it helps until no table has been running for `linger` rounds.
define void @work(i64 %thread) nounwind {
entry:
  br label %try
try:
  %round = phi i64 [0, %entry], [0, %try], [%next, %idle]
  %worked = call i1 @help(i64 %thread)
  br i1 %worked, label %try, label %idle
idle:
  call void @relax(i64 %round)
  %next = add i64 %round, 1
  %busy = load atomic i64, ptr @busy monotonic, align 8
  %linger = load atomic i64, ptr @linger monotonic, align 8
  %running = icmp ne i64 %busy, 0
  %early = icmp slt i64 %next, %linger
  %stay = or i1 %running, %early
  br i1 %stay, label %try, label %leave
leave:
  ret void
}

; The workers serve one caller at a time. Any other runs its chunks alone, with the same results.
define void @run(ptr %table, ptr %list, i64 %threads, i64 %linger) nounwind {
entry:
  %items = call ptr @items_of(ptr %list)
  %several = icmp sgt i64 %threads, 1
  br i1 %several, label %lock, label %start
lock:
  %swap = cmpxchg ptr @busy, i64 0, i64 1 acq_rel acquire
  %won = extractvalue {i64, i1} %swap, 1
  br label %start
start:
  %leads = phi i1 [false, %entry], [%won, %lock]
  br label %next
next:
  %kernel = phi ptr [%table, %start], [%following, %alone], [%following, %wait]
  %words = call i64 @field(ptr %kernel, i64 0)
  %following = getelementptr i64, ptr %kernel, i64 %words
  %over = icmp eq i64 %words, 0
  br i1 %over, label %finish, label %choose
choose:
  %chunks = call i64 @field(ptr %kernel, i64 1)
  %divisible = icmp sgt i64 %chunks, 1
  %shared = and i1 %leads, %divisible
  br i1 %shared, label %publish, label %alone
alone:
  %chunk = phi i64 [0, %choose], [%next_chunk, %alone]
  call void @run_chunk(ptr %kernel, ptr %items, i64 %chunk, i64 0)
  %next_chunk = add i64 %chunk, 1
  %more = icmp slt i64 %next_chunk, %chunks
  br i1 %more, label %alone, label %next
publish:
  store ptr %kernel, ptr @job_kernel
  store ptr %items, ptr @job_items
  store atomic i64 0, ptr @finished monotonic, align 8
  %end_bits = shl i64 %chunks, 16
  %thread_bits = shl i64 %threads, 32
  %ticket = or i64 %end_bits, %thread_bits
  store atomic i64 %ticket, ptr @ticket release, align 8
  br label %share
share:
  %worked = call i1 @help(i64 0)
  br i1 %worked, label %share, label %wait
wait:
  %round = phi i64 [0, %share], [%next_round, %pause]
  %finished = load atomic i64, ptr @finished acquire, align 8
  %complete = icmp eq i64 %finished, %chunks
  br i1 %complete, label %next, label %pause
pause:
  call void @relax(i64 %round)
  %next_round = add i64 %round, 1
  br label %wait
finish:
  br i1 %leads, label %unlock, label %done
unlock:
  store atomic i64 %linger, ptr @linger monotonic, align 8
  store atomic i64 0, ptr @busy release, align 8
  br label %done
done:
  ret void
}

; In the child of a fork, the threads that held these are gone.
define void @reset() nounwind {
  store i64 0, ptr @ticket
  store i64 0, ptr @busy
  ret void
}
