mod contexts;
mod load;
mod recording;
mod summaries;
