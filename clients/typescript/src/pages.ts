// Reading a list a page at a time.

const LARGEST_PAGE = 1000;

export interface PageQuery {
  limit?: number | undefined;
  cursor?: string | null | undefined;
}

/** A list. Iterating it fetches pages as they are needed, until the list ends or `limit` items have been given. */
export class Pages<P extends { data: unknown[]; next_cursor?: string | null }> implements AsyncIterable<
  P["data"][number]
> {
  constructor(
    private readonly fetchPage: (query: PageQuery) => Promise<P>,
    private readonly query: PageQuery,
  ) {}

  /** Fetch only the first page, as the service gives it. */
  page(): Promise<P> {
    return this.#fetch(this.query);
  }

  async all(): Promise<P["data"]> {
    const items = [];
    for await (const item of this) items.push(item);
    return items;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<P["data"][number], void> {
    let { limit, cursor } = this.query;
    do {
      const page = await this.#fetch({ limit, cursor });
      for (const item of page.data) yield item as Awaited<P["data"][number]>;
      cursor = page.next_cursor;
      // A chat's history counts its limit in sends, so its page can hold more items than were asked for.
      limit &&= Math.max(limit - page.data.length, 0);
    } while (cursor && limit !== 0);
  }

  #fetch({ limit, cursor }: PageQuery): Promise<P> {
    return this.fetchPage({ limit: limit && Math.min(limit, LARGEST_PAGE), cursor });
  }
}
